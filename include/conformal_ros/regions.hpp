// Reading conformal_ros's region table from C++17. It needs sensor_msgs and nothing else.
//
//   const auto regions = conformal::regions_at(table, now, when);
//   if (!regions) { stop(); }  // stale or out of reach, which is not the same as free
//   else if (conformal::clearance(*regions, {x, y, yaw}, ego) < 0) { reject(candidate); }
//
// The functions give what those of Python's RegionReader give.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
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

using Id = std::array<std::uint8_t, 16>;

struct Region
{
  Vector centre;
  Shape shape, body;
  double body_radius;  // of a round body, whose box is then empty
  double probability;  // of the mode
  double lead;  // seconds from now
  Shape spread;  // of the agent's error, in metres
  double unknown;  // metres of a fallback region that the body is taken to fill
  Vector velocity, coasted;  // over the table's first step, and where that leads by this time
  Id id;
  bool top, sets_off;  // it is the agent's first mode; it is the region for setting off
};

using Steps = std::vector<std::vector<Region>>;  // what regions_at gives for each of a plan's times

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
  PointCloud2ConstIterator<float> body_yaw(table, "body_yaw");
  PointCloud2ConstIterator<float> probability(table, "probability");
  PointCloud2ConstIterator<std::uint8_t> shape(table, "shape"), flags(table, "flags");
  PointCloud2ConstIterator<std::uint8_t> id(table, "id"), mode(table, "mode"), status(table, "status");
  const auto sets_off = [&](int row) {return (*(flags + row) & 4) != 0;};
  const auto is_fallback = [&](int row) {return *(status + row) == 2 && !sets_off(row);};
  const bool has_spread = std::any_of(
    table.fields.begin(), table.fields.end(), [](const auto & field) {return field.name == "spread";});
  PointCloud2ConstIterator<float> given(table, has_spread ? "spread" : "alpha");
  const auto spread = [&](int row) -> double {  // in a table of 0.2.0, it follows from alpha
      if (has_spread) {return *(given + row);}
      return sets_off(row) ? 0.5 : is_fallback(row) ? 0.25 : 0.27 * std::pow(*(given + row) / 0.1, 0.25);
    };
  if (lead > *(t + (rows - 1)) + same_time) {return std::nullopt;}

  // Rows run by agent, mode and time, and each mode starts again at t = 0.
  int times = 1;
  while (times < rows && *(t + times) > 0) {++times;}
  int step = 0;
  while (step < times - 1 && lead > *(t + step) + same_time) {++step;}
  for (int first = 0; first < rows; first += times) {
    // Between steps the centre moves linearly, and the later step's axes apply.
    const int row = first + step, after = std::max(row, first + 1), before = after - 1;
    const double share = std::min((lead - *(t + before)) / *(t + first + 1), 1.0);
    const auto between = [&](double a, double b) {return 0.02 + a + share * (b - a);};
    const auto place = [&](int at) {return Vector(*(x + at), *(y + at));};
    const double turn = std::remainder(*(body_yaw + after) - *(body_yaw + before), M_PI);
    const Vector heading = std::polar(1.0, *(body_yaw + after) - (1 - share) * turn);
    const Shape body{heading, *(body_length + row) / 2.0, *(body_width + row) / 2.0};
    const bool round = *(flags + row) & 16;

    Region & r = regions.emplace_back();
    r.centre = place(before) + share * (place(after) - place(before));
    r.shape = {std::polar<double>(1, *(yaw + row)), *(half_length + row), *(half_width + row),
      *(shape + row) == 1};
    r.spread = {std::polar<double>(1, *(yaw + after)),
      between(spread(before) * *(half_length + before), spread(after) * *(half_length + after)),
      between(spread(before) * *(half_width + before), spread(after) * *(half_width + after)), false};
    r.body = round ? Shape{r.spread.axis, 0, 0} : body;
    r.body_radius = round ? body.half_length : 0;
    r.unknown = is_fallback(after) ? 0.6 * between(*(half_length + before), *(half_length + after)) : 0;
    r.probability = *(probability + first);
    r.lead = when - now;
    r.velocity = (place(first + 1) - place(first)) / double{*(t + first + 1)};
    r.coasted = place(first) + lead * r.velocity;
    std::copy_n(&*(id + first), r.id.size(), r.id.begin());
    r.top = *(mode + first) == 0;
    r.sets_off = sets_off(first);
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

// Whether an agent is wholly behind the ego, in line with it, and not cutting across, so that it
// would react. `r` is for the first pose. Nobody follows an ego whose tail ever gets behind where it starts.
inline bool follows(const Region & r, const std::vector<Pose> & poses, Ego ego)
{
  const Pose pose = poses.at(0);
  const Vector back = std::polar(1.0, -pose.yaw), velocity = r.velocity * back;
  const Vector place = (r.coasted - Vector(pose.x, pose.y)) * back;
  const double half_length = r.body.half_length + r.body_radius;
  const double half_width = r.body.half_width + r.body_radius;
  const auto goes_back = [&](Pose p) {
      const Shape ours{std::polar(1.0, p.yaw), ego.length / 2, ego.width / 2};
      const double ahead = (Vector(p.x - pose.x, p.y - pose.y) * back).real();
      return ahead + ego.length / 2 + 0.01 < ours.reach(std::conj(back));
    };
  return place.real() < -half_length - ego.length / 2 - ego.radius &&
         std::abs(place.imag()) < half_width + ego.width / 2 + ego.radius + 0.5 &&
         std::abs(velocity.imag()) < std::max(velocity.real() / 2, 0.5) &&
         std::none_of(poses.begin(), poses.end(), goes_back);
}

// Remove the agents for whose first region `unwanted` is true, such as by its id or by `follows`.
template<class Test>
void leave_out(Steps & steps, Test unwanted)
{
  if (steps.empty()) {return;}
  std::size_t kept = 0;
  bool out = false;
  for (std::size_t i = 0; i < steps[0].size(); ++i) {
    out = steps[0][i].top ? unwanted(steps[0][i]) : out;
    for (auto & regions : steps) {regions[kept] = regions[i];}
    kept += !out;
  }
  for (auto & regions : steps) {regions.resize(kept);}
}

// The probability that the bodies overlap: the mass of Student's t, with four degrees of freedom on
// each axis, inside their sum. The sum of two boxes lies within its bounding box on either's axes.
inline double overlap(const Region & r, Vector place, const Shape & ours, double ego_radius)
{
  const double margin = r.unknown + std::sqrt(M_PI) / 2 * (r.body_radius + ego_radius);
  const auto mass = [&](Vector u) {
      const double apart = ((place - r.centre) * std::conj(u)).real(), spread = r.spread.reach(u);
      const double both = r.body.reach(u) + ours.reach(u) + margin;
      double sum = 0;
      for (const double x : {both - apart, both + apart}) {
        const double v = x / std::sqrt(4 * spread * spread + x * x);
        sum += v * (3 - v * v) / 4;
      }
      return sum;
    };
  const auto mass_on = [&](Vector axis) {return mass(axis) * mass(axis * Vector(0, 1));};
  if (ours.half_length + ours.half_width == 0) {return mass_on(r.body.axis);}
  const bool is_box = r.body.half_length + r.body.half_width > 0;
  return std::min(mass_on(ours.axis), is_box ? mass_on(r.body.axis) : 1.0);
}

struct Contact
{
  double probability = 0;  // that the ego touches any agent
  double sum = 0;  // of the probabilities for each agent
  Id agent{};  // the one that it is likeliest to touch,
  int step = -1;  // and when; -1 if there is none
};

// For one candidate, which has a pose for each of `steps`, from one table. A mode counts by its
// worst step, modes add up by their probability, and agents are taken as independent. Each step is
// multiplied by `discount` for each second ahead.
inline Contact contact(
  const Steps & steps, const std::vector<Pose> & poses, Ego ego, double discount = 1)
{
  Contact found;
  if (steps.empty()) {return found;}
  const std::vector<Region> & modes = steps[0];
  const double negligible = 2e-4, far = 11, least_weight = 0.003;
  const double bulk = std::hypot(ego.length, ego.width) / 2 + ego.radius;
  std::vector<std::pair<double, int>> worst(modes.size(), {negligible, -1});
  for (std::size_t t = 0; t < steps.size() && !modes.empty(); ++t) {
    const Pose pose = poses.at(t);
    const Shape ours{std::polar(1.0, pose.yaw), ego.length / 2, ego.width / 2};
    const double weight = std::pow(discount, std::max(steps[t].at(0).lead, 0.0));
    for (std::size_t i = 0; i < modes.size(); ++i) {
      const Region & r = steps[t].at(i);
      const double reach = bulk + r.body.half_length + r.body.half_width + r.body_radius + r.unknown +
        far * std::max(r.spread.half_length, r.spread.half_width);
      if (std::norm(Vector(pose.x, pose.y) - r.centre) > reach * reach) {continue;}
      const double mass = weight * overlap(r, {pose.x, pose.y}, ours, ego.radius);
      if (mass > worst[i].first) {worst[i] = {mass, t};}
    }
  }
  double most = 0;
  for (std::size_t start = 0, end = 0; start < modes.size(); start = end) {
    double published = 0, total = 0;  // the published modes stand for any that were not
    for (; end < modes.size() && (end == start || !modes[end].top); ++end) {
      published += modes[end].sets_off ? 0 : modes[end].probability;
    }
    std::pair<double, int> largest{0, -1};
    for (std::size_t i = start; i < end; ++i) {
      const double weight = std::max(modes[i].probability / (published ? published : 1), least_weight);
      const double part = worst[i].second < 0 ? 0 : weight * worst[i].first;
      total = std::min(total + part, 1.0);
      if (part > largest.first) {largest = {part, worst[i].second};}
    }
    found.probability += (1 - found.probability) * total;
    found.sum += total;
    if (total > most) {most = total, found.agent = modes[start].id, found.step = largest.second;}
  }
  return found;
}

inline double contact_probability(const Steps & steps, const std::vector<Pose> & poses, Ego ego)
{
  return contact(steps, poses, ego).probability;
}

// The cost of one candidate: the probability, discounted with time and summed over the agents.
inline double risk(const Steps & steps, const std::vector<Pose> & poses, Ego ego)
{
  return 2 * contact(steps, poses, ego, std::pow(0.75, 1 / 0.4)).sum;
}

}  // namespace conformal
