// The seconds that `risks` takes for MPPI's batch: ./header BOX_OR_NOT PEOPLE METRES_AWAY STRIDE

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include <conformal_ros/regions.hpp>

int main(int, char ** arguments)
{
  const int count = 2000, times = 56;
  const bool is_box = std::stoi(arguments[1]);
  const int people = std::stoi(arguments[2]), away = std::stoi(arguments[3]);
  const int stride = std::stoi(arguments[4]);
  const conformal::Ego ego = is_box ? conformal::Ego{0.8, 0.5, 0} : conformal::Ego{0, 0, 0.3};

  std::mt19937 random;
  std::normal_distribution<float> normal;
  std::vector<float> x, y, yaw;
  for (int c = 0; c < count; ++c) {
    const float speed = 0.7 + 0.1 * normal(random), turn = 0.2 * normal(random);
    for (int t = 1; t <= times; ++t) {
      yaw.push_back(0.05 * t * turn);
      x.push_back(0.05 * t * speed * std::cos(yaw.back() / 2));
      y.push_back(0.05 * t * speed * std::sin(yaw.back() / 2));
    }
  }
  conformal::Steps steps(times / stride);
  for (int person = 0; person < people; ++person) {
    const conformal::Vector place(away + 1 + normal(random) / 2, normal(random) / 2);
    for (std::size_t step = 0; step < steps.size(); ++step) {
      conformal::Region r{};
      r.centre = place, r.body_radius = 0.3, r.probability = 1, r.top = true;
      r.lead = 0.05 * stride * (step + 1);
      r.spread = {1, 0.1 + 0.12 * r.lead, 0.1 + 0.1 * r.lead, false}, r.body = {1, 0, 0};
      steps[step].push_back(r);
    }
  }

  const auto pose_of = [&](int c, int step) {
    const int at = c * times + (step + 1) * stride - 1;
    return conformal::Pose{x[at], y[at], yaw[at]};
  };
  std::vector<double> seconds;
  double total = 0;
  while (seconds.size() < 101) {
    const auto start = std::chrono::steady_clock::now();
    total += conformal::risks(steps, count, pose_of, ego)[0];
    seconds.push_back(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  std::cout << seconds[50] << ' ' << total;
}
