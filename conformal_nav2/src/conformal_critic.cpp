// A critic for Nav2's MPPI: each trajectory pays for its risk of touching a tracked agent.
//
// It uses only what xtensor's arrays and Eigen's have in common, so it builds against either.

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <conformal_ros/regions.hpp>
#include <nav2_mppi_controller/critic_function.hpp>
#include <pluginlib/class_list_macros.hpp>

namespace mppi::critics
{

class ConformalCritic : public CriticFunction
{
public:
  void initialize() override
  {
    std::vector<std::string> topics;
    auto get = parameters_handler_->getParamGetter(name_);
    get(weight_, "cost_weight", 100.0);
    get(max_age_, "max_age", 0.5);
    get(topics, "topics", std::vector<std::string>{"conformal/regions"}, ParameterType::Static);
    if (topics.empty() || !(weight_ >= 0 && max_age_ > 0)) {
      throw std::invalid_argument(
        name_ + " needs 'topics', a 'max_age' above 0, and a 'cost_weight' of 0 or more");
    }

    auto node = parent_.lock();
    clock_ = node->get_clock();
    for (const std::string & topic : topics) {
      Source & source = sources_[topic];
      source.subscription = rclcpp::create_subscription<Table>(
        node, topic, rclcpp::QoS(1), [this, &source](Table::ConstSharedPtr table) {
          const std::lock_guard lock(mutex_);
          // Ignore a late table, unless it is so old that the clock must have been reset.
          const double late = source.table ? stamp_of(*source.table) - stamp_of(*table) : 0;
          if (late <= 0 || late > max_age_) {
            source.table = table;
          }
        });
    }
  }

  void score(CriticData & data) override
  {
    if (!enabled_) {
      return;
    }
    const double now = clock_->now().seconds();
    for (const auto & [topic, source] : sources_) {
      try {
        add_risk(data, *table_of(source, now), now);
      } catch (const std::runtime_error & error) {  // unknown is not free
        return stop(
          data, now, std::string(source.subscription->get_topic_name()) + ": " + error.what());
      }
    }
  }

private:
  using Table = sensor_msgs::msg::PointCloud2;

  struct Source
  {
    rclcpp::Subscription<Table>::SharedPtr subscription;
    Table::ConstSharedPtr table;
  };

  static constexpr double patience = 5.0;  // seconds without regions, after which the goal aborts
  static constexpr double longest_step = 0.2;  // seconds between the poses that are judged

  static double stamp_of(const Table & table) { return rclcpp::Time(table.header.stamp).seconds(); }

  Table::ConstSharedPtr table_of(const Source & source, double now)
  {
    const std::lock_guard lock(mutex_);
    if (!source.table) {
      throw std::runtime_error("no regions have arrived; is conformal_ros running?");
    }
    if (const double age = now - stamp_of(*source.table); std::abs(age) > max_age_) {
      throw std::runtime_error("the regions are " + std::to_string(age) + " s old, past 'max_age'");
    }
    return source.table;
  }

  // The pose of a table's frame in the costmap's. Both are fixed, so the newest transform will do.
  conformal::Pose frame_of(const Table & table) const
  {
    std::string frame = table.header.frame_id;
    frame.erase(0, frame.find_first_not_of('/'));
    if (frame == costmap_ros_->getGlobalFrameID()) {
      return {0, 0, 0};
    }
    const auto pose =
      costmap_ros_->getTfBuffer()
        ->lookupTransform(costmap_ros_->getGlobalFrameID(), frame, tf2::TimePointZero)
        .transform;
    const auto & q = pose.rotation;
    const double yaw = std::atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z));
    return {pose.translation.x, pose.translation.y, yaw};
  }

  std::pair<conformal::Ego, conformal::Vector> body() const
  {
    std::vector<conformal::Vector> footprint;
    for (const auto & corner : costmap_ros_->getRobotFootprint()) {
      footprint.emplace_back(corner.x, corner.y);
    }
    return conformal::body_around(footprint);
  }

  void add_risk(CriticData & data, const Table & table, double now) const
  {
    const auto & paths = data.trajectories;
    const int count = data.costs.size(), times = paths.x.size() / count;
    const conformal::Pose frame = frame_of(table);
    const auto regions_at = [&](int time) {
      auto regions = conformal::regions_at(table, now, now + (time + 1) * data.model_dt, max_age_);
      if (!regions) {
        throw std::runtime_error("MPPI looks further ahead than the node's 'horizon'");
      }
      conformal::transform(*regions, frame);
      return *std::move(regions);
    };

    // Judge every few poses, back from the last, but so many that nobody slips through.
    const auto footprint = body();
    const conformal::Ego ego = footprint.first;
    const conformal::Vector centre = footprint.second;
    const double speed = std::hypot(data.state.speed.linear.x, data.state.speed.linear.y);
    const double apart =
      std::min(conformal::passing_time(regions_at(0), ego, speed) / 2, longest_step);
    const int stride = std::max(static_cast<int>(apart / data.model_dt + 1e-3), 1);
    conformal::Steps steps;
    for (int time = times - 1; time >= 0; time -= stride) {
      steps.push_back(regions_at(time));
    }

    const auto pose_of = [&](int c, int step) -> conformal::Pose {
      const int time = times - 1 - step * stride;
      const float yaw = paths.yaws(c, time);
      conformal::Vector place(paths.x(c, time), paths.y(c, time));
      if (centre != 0.0) {
        place += centre * conformal::Vector(std::cos(yaw), std::sin(yaw));
      }
      return {place.real(), place.imag(), yaw};
    };
    const std::vector<double> risks = conformal::risks(steps, count, pose_of, ego);
    for (int c = 0; c < count; ++c) {
      data.costs(c) += std::max(weight_, 0.0) * risks[c];  // it can change while running
    }
  }

  // MPPI commands a weighted mean of its sampled controls, which all lie near the present speed. So
  // no cost can stop it at once, and a failure would soon abort the goal. Zero the samples instead.
  void stop(CriticData & data, double now, const std::string & reason)
  {
    RCLCPP_ERROR_THROTTLE(logger_, *clock_, 1000, "Stopping the robot. %s", reason.c_str());
    auto & samples = const_cast<models::State &>(data.state);
    samples.cvx.fill(0), samples.cvy.fill(0), samples.cwz.fill(0);
    if (std::abs(now - stopped_at_) > 1.0) {
      gap_start_ = now;
    }
    stopped_at_ = now;
    data.fail_flag = now - gap_start_ > patience;
  }

  double weight_, max_age_;
  double gap_start_ = 0, stopped_at_ = 0;
  rclcpp::Clock::SharedPtr clock_;
  std::mutex mutex_;  // tables arrive in the executor's thread
  std::map<std::string, Source> sources_;
};

}  // namespace mppi::critics

PLUGINLIB_EXPORT_CLASS(mppi::critics::ConformalCritic, mppi::critics::CriticFunction)
