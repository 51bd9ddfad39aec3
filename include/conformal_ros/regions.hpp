// Reading conformal_ros's region table from C++17. It needs sensor_msgs and nothing else.
//
//   const auto regions = conformal::regions_at(table, now, when);
//   if (!regions) { stop(); }  // stale or out of reach, which is not the same as free
//   else if (conformal::clearance(*regions, {x, y, yaw}, ego) < 0) { reject(candidate); }
//
// The functions give what those of Python's RegionReader give.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <sensor_msgs/msg/point_cloud2.hpp>
#include <sensor_msgs/point_cloud2_iterator.hpp>

namespace conformal
{

using Vector = std::complex<double>;  // x + iy

struct Pose {double x, y, yaw;};                      // of the centre of the ego's body
struct Ego {double length = 0, width = 0, radius = 0;};  // a box, rounded outwards by the radius

// A box or an ellipse, with the unit vector of its first axis.
struct Shape
{
  Vector axis;
  double half_length, half_width;
  bool box = true;

  // How far it extends from its centre along u, times the length of u.
  double reach(Vector u) const
  {
    const double along = half_length * (u.real() * axis.real() + u.imag() * axis.imag());
    const double across = half_width * (u.imag() * axis.real() - u.real() * axis.imag());
    return box ? std::abs(along) + std::abs(across) : std::sqrt(along * along + across * across);
  }
};

struct Region
{
  Vector centre;
  Shape shape, body;
  double body_radius;  // of a round body, whose box is then empty
  double probability, steepness;  // the mode's; and ln(1 / alpha) / 0.4
  double lead;  // seconds from now
};

// One region for each mode of each agent at the time `when`. Times are seconds on the clock of
// the stamps. There is no answer if the table is too old, or if `when` is past its horizon.
inline std::optional<std::vector<Region>> regions_at(
  const sensor_msgs::msg::PointCloud2 & table, double now, double when, double max_age = 0.5)
{
  const double stamp = table.header.stamp.sec + 1e-9 * table.header.stamp.nanosec;
  const double lead = std::max(when - stamp, 0.0), same_time = 1e-5;
  if (!(std::abs(now - stamp) <= max_age && when >= stamp - max_age)) {return std::nullopt;}

  std::vector<Region> regions;
  const int rows = table.width * table.height;
  if (rows == 0) {return regions;}

  using sensor_msgs::PointCloud2ConstIterator;
  PointCloud2ConstIterator<double> x(table, "x"), y(table, "y");
  PointCloud2ConstIterator<float> t(table, "t"), yaw(table, "yaw");
  PointCloud2ConstIterator<float> half_length(table, "half_length"), half_width(table, "half_width");
  PointCloud2ConstIterator<float> body_length(table, "body_length"), body_width(table, "body_width");
  PointCloud2ConstIterator<float> body_yaw(table, "body_yaw"), alpha(table, "alpha");
  PointCloud2ConstIterator<float> probability(table, "probability");
  PointCloud2ConstIterator<std::uint8_t> shape(table, "shape"), flags(table, "flags");
  if (lead > *(t + (rows - 1)) + same_time) {return std::nullopt;}

  // Rows run by agent, mode and time, and each mode starts again at t = 0.
  for (int row = 0; row < rows; ++row) {
    const int before = *(t + row) > 0 ? row - 1 : row;
    const double start = *(t + before), end = *(t + row);
    if (lead > end + same_time || (before != row && lead <= start + same_time)) {continue;}
    // Between steps the centre moves linearly, and the later step's axes apply.
    const double share = before == row ? 0.0 : std::min((lead - start) / (end - start), 1.0);
    const Vector from(*(x + before), *(y + before)), to(*(x + row), *(y + row));
    const double turn = std::remainder(*(body_yaw + row) - *(body_yaw + before), M_PI);
    const Vector heading = std::polar(1.0, *(body_yaw + row) - (1 - share) * turn);
    const bool round = *(flags + row) & 16;
    const Shape body{heading, *(body_length + row) / 2.0, *(body_width + row) / 2.0};
    regions.push_back(
      {from + share * (to - from),
        {std::polar<double>(1, *(yaw + row)), *(half_length + row), *(half_width + row),
          *(shape + row) == 1},
        round ? Shape{1, 0, 0} : body, round ? body.half_length : 0, *(probability + row),
        -std::log(*(alpha + row)) / 0.4, when - now});
  }
  return regions;
}

// The signed distance between the ego's body and the nearest agent's, wherever in its regions that
// is. It is the widest gap along any direction, so a search that stops early never overstates it.
inline double clearance(const std::vector<Region> & regions, Pose pose, Ego ego)
{
  const Shape ours{std::polar(1.0, pose.yaw), ego.length / 2, ego.width / 2};
  double least = std::numeric_limits<double>::infinity();
  for (const Region & r : regions) {
    const Vector offset = Vector(pose.x, pose.y) - r.centre;
    Vector best;
    double widest = -std::numeric_limits<double>::infinity();
    const auto attempt = [&](Vector u) {
        const double gap = std::abs((offset * std::conj(u)).real()) - r.shape.reach(u) -
          r.body.reach(u) - ours.reach(u) - r.body_radius - ego.radius;
        if (gap > widest) {widest = gap, best = u;}
      };
    attempt(offset == 0.0 ? 1.0 : offset / std::sqrt(std::norm(offset)));
    if (widest >= least) {continue;}
    for (const Vector axis : {ours.axis, r.shape.axis, r.body.axis}) {
      attempt(axis);
      attempt(axis * Vector(0, 1));
    }
    for (int n = 0; n < 8; ++n) {attempt(std::polar(1.0, n * M_PI / 8));}
    for (int n = 1; n <= 8; ++n) {
      const Vector from = best, turn = std::polar(1.0, M_PI / 8 / (1 << n));
      attempt(from * turn);
      attempt(from * std::conj(turn));
    }
    least = std::min(least, widest);
  }
  return least;
}

// The same from a point, with each agent facing any way.
inline double clearance(std::vector<Region> regions, double x, double y)
{
  for (Region & r : regions) {
    r.body_radius += std::hypot(r.body.half_length, r.body.half_width);
    r.body = {1, 0, 0};
  }
  return clearance(regions, {x, y, 0}, {});
}

// The log of one region's cost at one pose.
inline double log_cost(const Region & r, Vector place, const Shape & ours, double ego_radius)
{
  // The gap between the two boxes, as if both had the axes of one of them; and a vector across it.
  double gap = -std::numeric_limits<double>::infinity();
  Vector across;
  for (const Vector axis : {r.body.axis, ours.axis}) {
    const Vector offset = (place - r.centre) * std::conj(axis), side = axis * Vector(0, 1);
    const double a = std::abs(offset.real()) - r.body.reach(axis) - ours.reach(axis);
    const double b = std::abs(offset.imag()) - r.body.reach(side) - ours.reach(side);
    const Vector u(
      std::copysign(std::max(a, 0.0), offset.real()), std::copysign(std::max(b, 0.0), offset.imag()));
    const double found = std::sqrt(std::norm(u)) + std::min(std::max(a, b), 0.0);
    if (found > gap) {gap = found, across = u * axis;}
    if (ours.half_length + ours.half_width == 0) {break;}
  }
  const double clear = gap - r.body_radius - ego_radius;
  const double discount = std::log(0.75) / 0.4 * std::max(r.lead, 0.0);
  return discount +
         (clear > 0 ? -r.steepness * clear * gap / r.shape.reach(across) : std::min(-clear, 1.0));
}

// The cost of one candidate, which has a pose for each of `steps`. Those are the results of
// regions_at for one table. It is a cost, and no probability.
inline double risk(
  const std::vector<std::vector<Region>> & steps, const std::vector<Pose> & poses, Ego ego)
{
  if (steps.empty()) {return 0;}
  const double negligible = -9;
  std::vector<double> worst(steps[0].size(), negligible);
  for (std::size_t t = 0; t < steps.size(); ++t) {
    const Pose pose = poses.at(t);
    const Shape ours{std::polar(1.0, pose.yaw), ego.length / 2, ego.width / 2};
    for (std::size_t i = 0; i < worst.size(); ++i) {
      worst[i] = std::max(worst[i], log_cost(steps[t].at(i), {pose.x, pose.y}, ours, ego.radius));
    }
  }
  double cost = 0;
  for (std::size_t i = 0; i < worst.size(); ++i) {
    const double weight = std::max(steps[0][i].probability, 0.01);
    if (worst[i] > negligible) {cost += weight * std::exp(worst[i]);}
  }
  return cost;
}

}  // namespace conformal
