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

struct Pose
{
  double x, y, yaw;
};  // of the centre of the ego's body
struct Ego
{
  double length = 0, width = 0, radius = 0;
};  // a box, rounded outwards by the radius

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
  double body_radius;        // of a round body, whose box is then empty
  double probability;        // of the mode
  double lead;               // seconds from now
  Shape spread;              // of the agent's error, in metres
  double unknown;            // metres of a fallback region that the body is taken to fill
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
  if (!(std::abs(now - stamp) <= max_age && when >= stamp - max_age)) {
    return std::nullopt;
  }

  std::vector<Region> regions;
  const int rows = table.width * table.height;
  if (rows == 0) {
    return regions;
  }

  using sensor_msgs::PointCloud2ConstIterator;
  PointCloud2ConstIterator<double> x(table, "x"), y(table, "y");
  PointCloud2ConstIterator<float> t(table, "t"), yaw(table, "yaw");
  PointCloud2ConstIterator<float> half_length(table, "half_length"),
    half_width(table, "half_width");
  PointCloud2ConstIterator<float> body_length(table, "body_length"),
    body_width(table, "body_width");
  PointCloud2ConstIterator<float> body_yaw(table, "body_yaw");
  PointCloud2ConstIterator<float> probability(table, "probability");
  PointCloud2ConstIterator<std::uint8_t> shape(table, "shape"), flags(table, "flags");
  PointCloud2ConstIterator<std::uint8_t> id(table, "id"), mode(table, "mode"),
    status(table, "status");
  const auto sets_off = [&](int row) { return (*(flags + row) & 4) != 0; };
  const auto is_fallback = [&](int row) { return *(status + row) == 2 && !sets_off(row); };
  const bool has_spread = std::any_of(
    table.fields.begin(), table.fields.end(),
    [](const auto & field) { return field.name == "spread"; });
  PointCloud2ConstIterator<float> given(table, has_spread ? "spread" : "alpha");
  const auto spread = [&](int row) -> double {  // in a table of 0.2.0, it follows from alpha
    if (has_spread) {
      return *(given + row);
    }
    return sets_off(row)      ? 0.5
           : is_fallback(row) ? 0.25
                              : 0.27 * std::pow(*(given + row) / 0.1, 0.25);
  };
  if (lead > *(t + (rows - 1)) + same_time) {
    return std::nullopt;
  }

  // Rows run by agent, mode and time, and each mode starts again at t = 0.
  int times = 1;
  while (times < rows && *(t + times) > 0) {
    ++times;
  }
  int step = 0;
  while (step < times - 1 && lead > *(t + step) + same_time) {
    ++step;
  }
  for (int first = 0; first < rows; first += times) {
    // Between steps the centre moves linearly, and the later step's axes apply.
    const int row = first + step, after = std::max(row, first + 1), before = after - 1;
    const double share = std::min((lead - *(t + before)) / *(t + first + 1), 1.0);
    const auto between = [&](double a, double b) { return 0.02 + a + share * (b - a); };
    const auto place = [&](int at) { return Vector(*(x + at), *(y + at)); };
    const double turn = std::remainder(*(body_yaw + after) - *(body_yaw + before), M_PI);
    const Vector heading = std::polar(1.0, *(body_yaw + after) - (1 - share) * turn);
    const Shape body{heading, *(body_length + row) / 2.0, *(body_width + row) / 2.0};
    const bool round = *(flags + row) & 16;

    Region & r = regions.emplace_back();
    r.centre = place(before) + share * (place(after) - place(before));
    r.shape = {
      std::polar<double>(1, *(yaw + row)), *(half_length + row), *(half_width + row),
      *(shape + row) == 1};
    r.spread = {
      std::polar<double>(1, *(yaw + after)),
      between(spread(before) * *(half_length + before), spread(after) * *(half_length + after)),
      between(spread(before) * *(half_width + before), spread(after) * *(half_width + after)),
      false};
    r.body = round ? Shape{r.spread.axis, 0, 0} : body;
    r.body_radius = round ? body.half_length : 0;
    r.unknown =
      is_fallback(after) ? 0.6 * between(*(half_length + before), *(half_length + after)) : 0;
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
      if (gap > widest) {
        widest = gap, best = u;
      }
    };
    attempt(offset == 0.0 ? 1.0 : offset / std::sqrt(std::norm(offset)));
    if (widest >= least) {
      continue;
    }
    for (const Vector axis : {ours.axis, r.shape.axis, r.body.axis}) {
      attempt(axis);
      attempt(axis * Vector(0, 1));
    }
    for (int n = 0; n < 8; ++n) {
      attempt(std::polar(1.0, n * M_PI / 8));
    }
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
// would react. `r` is for the first pose. Nobody follows an ego whose tail ever gets behind where
// it starts.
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
template <class Test>
void leave_out(Steps & steps, Test unwanted)
{
  if (steps.empty()) {
    return;
  }
  std::size_t kept = 0;
  bool out = false;
  for (std::size_t i = 0; i < steps[0].size(); ++i) {
    out = steps[0][i].top ? unwanted(steps[0][i]) : out;
    for (auto & regions : steps) {
      regions[kept] = regions[i];
    }
    kept += !out;
  }
  for (auto & regions : steps) {
    regions.resize(kept);
  }
}

// The same regions in another frame, given the pose of their own frame in that one.
inline void transform(std::vector<Region> & regions, Pose frame)
{
  const Vector shift(frame.x, frame.y), turn = std::polar(1.0, frame.yaw);
  for (Region & r : regions) {
    r.centre = shift + turn * r.centre;
    r.coasted = shift + turn * r.coasted;
    for (Vector * each : {&r.shape.axis, &r.body.axis, &r.spread.axis, &r.velocity}) {
      *each *= turn;
    }
  }
}

// The disc around the robot's base, or the box on its axes, that holds a footprint in less area.
// The second value is the centre of that body, in the base frame.
inline std::pair<Ego, Vector> body_around(const std::vector<Vector> & footprint)
{
  double radius = 0, front = 0, back = 0, left = 0, right = 0;
  for (const Vector corner : footprint) {
    radius = std::max(radius, std::abs(corner));
    front = std::max(front, corner.real()), back = std::min(back, corner.real());
    left = std::max(left, corner.imag()), right = std::min(right, corner.imag());
  }
  if (M_PI * radius * radius <= (front - back) * (left - right)) {
    return {{0, 0, radius}, 0};
  }
  return {{front - back, left - right, 0}, Vector(front + back, left + right) / 2.0};
}

// The least time that any agent takes to pass through an ego that comes towards it at `speed`.
// Poses that are half as far apart miss no contact.
inline double passing_time(const std::vector<Region> & regions, Ego ego, double speed)
{
  const double ours = std::min(ego.length, ego.width) + 2 * ego.radius;
  double least = std::numeric_limits<double>::max();
  for (const Region & r : regions) {
    const double both = ours + 2 * (r.body.half_length + r.body_radius);
    least = std::min(least, both / std::max(std::abs(r.velocity) + speed, 1e-9));
  }
  return least;
}

namespace detail
{

// All that follows is in float, relative to a pose nearby, so that one instruction serves many.
struct Axes
{
  float cos, sin, along, across;  // half sizes

  explicit Axes(const Shape & s)
      : cos(s.axis.real()), sin(s.axis.imag()), along(s.half_length), across(s.half_width)
  {
  }
};

// Each candidate's pose at one step.
struct Lanes
{
  Vector origin;
  std::vector<float> x, y, cos, sin;
  float left, right, bottom, top;  // around all of them

  template <class Poses>
  void load(const Poses & pose_of, std::size_t count, std::size_t step, bool turns)
  {
    x.resize(count), y.resize(count), cos.resize(count), sin.resize(count);
    origin = {pose_of(0, step).x, pose_of(0, step).y};
    left = right = bottom = top = 0;
    for (std::size_t c = 0; c < count; ++c) {
      const Pose pose = pose_of(c, step);
      x[c] = pose.x - origin.real(), y[c] = pose.y - origin.imag(), sin[c] = pose.yaw;
      left = std::min(left, x[c]), right = std::max(right, x[c]);
      bottom = std::min(bottom, y[c]), top = std::max(top, y[c]);
    }
    if (turns) {  // in two loops, since compilers vectorise either function alone
      std::transform(sin.begin(), sin.end(), cos.begin(), [](float a) { return std::cos(a); });
      std::transform(sin.begin(), sin.end(), sin.begin(), [](float a) { return std::sin(a); });
    }
  }

  bool is_within(Vector place, double reach) const
  {
    const double px = place.real() - origin.real(), py = place.imag() - origin.imag();
    const double dx = std::max({left - px, px - right, 0.0});
    const double dy = std::max({bottom - py, py - top, 0.0});
    return dx * dx + dy * dy <= reach * reach;
  }
};

// The probability that the bodies overlap along the unit direction u: the mass of Student's t, with
// four degrees of freedom, between their sides.
inline float mass_along(
  float ux, float uy, float dx, float dy, Axes spread, Axes theirs, Axes ours, float margin)
{
  const auto along = [&](Axes a) { return a.along * (a.cos * ux + a.sin * uy); };
  const auto across = [&](Axes a) { return a.across * (a.cos * uy - a.sin * ux); };
  const auto reach = [&](Axes a) { return std::abs(along(a)) + std::abs(across(a)); };
  const float square = along(spread) * along(spread) + across(spread) * across(spread);
  const auto from_zero = [&](float x) {
    const float v = x / std::sqrt(4 * square + x * x);
    return v * (3 - v * v) / 4;
  };
  const float apart = dx * ux + dy * uy, both = reach(theirs) + reach(ours) + margin;
  return from_zero(both - apart) + from_zero(both + apart);
}

// Lower each candidate's mass to that on the agent's axes, or on its own. The sum of two boxes lies
// within its bounding box on either's.
template <bool on_ours>
void lower(std::vector<float> & masses, const Lanes & lanes, const Region & r, Ego ego)
{
  const Axes spread(r.spread), theirs(r.body), box({1, ego.length / 2, ego.width / 2});
  const float margin = r.unknown + std::sqrt(M_PI) / 2 * (r.body_radius + ego.radius);
  const float x = (r.centre - lanes.origin).real(), y = (r.centre - lanes.origin).imag();
  for (std::size_t c = 0; c < masses.size(); ++c) {
    Axes ours = box;
    ours.cos = lanes.cos[c], ours.sin = lanes.sin[c];
    const float cos = on_ours ? ours.cos : theirs.cos, sin = on_ours ? ours.sin : theirs.sin;
    const float dx = lanes.x[c] - x, dy = lanes.y[c] - y;
    const float mass = mass_along(cos, sin, dx, dy, spread, theirs, ours, margin) *
                       mass_along(-sin, cos, dx, dy, spread, theirs, ours, margin);
    masses[c] = mass < masses[c] ? mass : masses[c];
  }
}

// For one mode, each candidate's highest mass and its step. Both are empty until it comes near.
struct Worst
{
  std::vector<float> mass, step;

  void raise(const std::vector<float> & masses, float weight, float now)
  {
    mass.resize(masses.size(), 2e-4f), step.resize(masses.size(), -1);  // less is negligible
    for (std::size_t c = 0; c < masses.size(); ++c) {
      const float higher = weight * masses[c], before = mass[c], when = step[c];
      step[c] = higher > before ? now : when;
      mass[c] = higher > before ? higher : before;
    }
  }
};

template <class Poses>
std::vector<Worst> worst_of_modes(
  const Steps & steps, std::size_t count, const Poses & pose_of, Ego ego, double discount)
{
  const double far = 11;  // spreads, at which the mass is negligible
  const double bulk = std::hypot(ego.length, ego.width) / 2 + ego.radius;
  const bool is_box = ego.length + ego.width > 0;
  std::vector<Worst> worst(steps[0].size());
  std::vector<float> masses;
  Lanes lanes;
  for (std::size_t t = 0; t < steps.size(); ++t) {
    const double weight = std::pow(discount, std::max(steps[t].at(0).lead, 0.0));
    lanes.load(pose_of, count, t, is_box);
    for (std::size_t i = 0; i < worst.size(); ++i) {
      const Region & r = steps[t].at(i);
      const double body = r.body.half_length + r.body.half_width;
      const double spread = std::max(r.spread.half_length, r.spread.half_width);
      if (lanes.is_within(r.centre, bulk + body + r.body_radius + r.unknown + far * spread)) {
        masses.assign(count, 1);
        if (is_box) {
          lower<true>(masses, lanes, r, ego);
        }
        if (body > 0 || !is_box) {
          lower<false>(masses, lanes, r, ego);
        }
        worst[i].raise(masses, weight, t);
      }
    }
  }
  return worst;
}

}  // namespace detail

struct Contact
{
  double probability = 0;  // that the ego touches any agent
  double sum = 0;          // of the probabilities for each agent
  double most = 0;         // the largest of those,
  Id agent{};              // that agent,
  int step = -1;           // and its worst step; -1 if there is none
};

// For `count` candidates, where `pose_of(candidate, step)` gives a Pose, from one table. A mode
// counts by its worst step, modes add up by their probability, and agents are taken as independent.
// Each step is multiplied by `discount` for each second ahead.
template <class Poses>
std::vector<Contact> contacts(
  const Steps & steps, std::size_t count, const Poses & pose_of, Ego ego, double discount = 1)
{
  std::vector<Contact> found(count);
  if (steps.empty() || steps[0].empty() || count == 0) {
    return found;
  }
  const std::vector<Region> & modes = steps[0];
  const auto worst = detail::worst_of_modes(steps, count, pose_of, ego, discount);
  for (std::size_t start = 0, end = 0; start < modes.size(); start = end) {
    double published = 0;  // the published modes stand for any that were not
    std::vector<std::pair<const detail::Worst *, double>> near;  // each with its probability
    for (; end < modes.size() && (end == start || !modes[end].top); ++end) {
      published += modes[end].sets_off ? 0 : modes[end].probability;
    }
    for (std::size_t i = start; i < end; ++i) {
      const double share = modes[i].probability / (published ? published : 1);
      if (!worst[i].mass.empty()) {
        near.emplace_back(&worst[i], std::max(share, 0.003));
      }
    }
    for (std::size_t c = 0; c < count && !near.empty(); ++c) {
      double total = 0, largest = 0, step = -1;
      for (const auto & [mode, share] : near) {
        const double part = mode->step[c] < 0 ? 0 : share * mode->mass[c];
        total = std::min(total + part, 1.0);
        if (part > largest) {
          largest = part, step = mode->step[c];
        }
      }
      Contact & each = found[c];
      each.probability += (1 - each.probability) * total;
      each.sum += total;
      if (total > each.most) {
        each.most = total, each.agent = modes[start].id, each.step = step;
      }
    }
  }
  return found;
}

// Each candidate's cost: the probability, discounted with time and summed over the agents.
template <class Poses>
std::vector<double> risks(const Steps & steps, std::size_t count, const Poses & pose_of, Ego ego)
{
  std::vector<double> costs;
  for (const Contact & each : contacts(steps, count, pose_of, ego, std::pow(0.75, 1 / 0.4))) {
    costs.push_back(2 * each.sum);
  }
  return costs;
}

// The same for one candidate, which has a pose for each of `steps`.
inline Contact contact(const Steps & steps, const std::vector<Pose> & poses, Ego ego)
{
  return contacts(steps, 1, [&](std::size_t, std::size_t t) { return poses.at(t); }, ego)[0];
}

inline double contact_probability(const Steps & steps, const std::vector<Pose> & poses, Ego ego)
{
  return contact(steps, poses, ego).probability;
}

inline double risk(const Steps & steps, const std::vector<Pose> & poses, Ego ego)
{
  return risks(steps, 1, [&](std::size_t, std::size_t t) { return poses.at(t); }, ego)[0];
}

}  // namespace conformal
