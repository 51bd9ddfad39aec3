// Reading conformal_ros's region table from C++17. It needs sensor_msgs and nothing else.
//
//   const auto regions = conformal::regions_at(table, now, when);
//   if (!regions) { stop(); }  // stale or out of reach, which is not the same as free
//   else if (conformal::clearance(*regions, x, y) < ego_radius) { reject(candidate); }
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <sensor_msgs/msg/point_cloud2.hpp>
#include <sensor_msgs/point_cloud2_iterator.hpp>

namespace conformal
{

struct Region
{
  double x, y, yaw, half_length, half_width;
  bool box;            // otherwise an ellipse
  double body_radius;  // holds the agent's body whichever way it faces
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
  PointCloud2ConstIterator<std::uint8_t> shape(table, "shape");
  if (lead > *(t + (rows - 1)) + same_time) {return std::nullopt;}

  // Rows run by agent, mode and time, and each mode starts again at t = 0.
  for (int row = 0; row < rows; ++row) {
    const int before = *(t + row) > 0 ? row - 1 : row;
    const double start = *(t + before), end = *(t + row);
    if (lead > end + same_time || (before != row && lead <= start + same_time)) {continue;}
    // Between steps the centre moves linearly, and the later step's axes apply.
    const double share = before == row ? 0.0 : std::min((lead - start) / (end - start), 1.0);
    regions.push_back(
      {*(x + before) + share * (*(x + row) - *(x + before)),
        *(y + before) + share * (*(y + row) - *(y + before)),
        *(yaw + row), *(half_length + row), *(half_width + row), *(shape + row) == 1,
        std::hypot(*(body_length + row), *(body_width + row)) / 2});
  }
  return regions;
}

// At most the distance from a point to the nearest body. An ellipse lies within both its box and
// its larger circle, so the further of the two is still safe.
inline double clearance(const std::vector<Region> & regions, double x, double y)
{
  double least = std::numeric_limits<double>::infinity();
  for (const Region & r : regions) {
    const double dx = x - r.x, dy = y - r.y, cos = std::cos(r.yaw), sin = std::sin(r.yaw);
    const double along = std::abs(cos * dx + sin * dy) - r.half_length;
    const double across = std::abs(cos * dy - sin * dx) - r.half_width;
    double gap = along > 0 && across > 0 ? std::hypot(along, across) : std::max(along, across);
    if (!r.box) {gap = std::max(gap, std::hypot(dx, dy) - std::max(r.half_length, r.half_width));}
    least = std::min(least, gap - r.body_radius);
  }
  return least;
}

}  // namespace conformal
