// Preloaded into a ROS process, this lets the rig step its wall-clock loops and wait for its
// callbacks. Each request on the socket LOCKSTEP_FD gets one byte back, which is 0 on a timeout:
//
//   step SECONDS HERTZ          run that WallRate loop once; 1 if it goes on, 2 if it has ended
//   heard SECONDS SINCE NAME... wait until every reader of these topics and services has handled
//                               a message that was sent after SINCE, in nanoseconds of system time
//   seed SECONDS NUMBER         restart MPPI's noise

#include <dlfcn.h>
#include <rmw/rmw.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <iterator>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <thread>

namespace
{

struct Loop
{
  std::condition_variable wake;
  bool parked = false, unreported = false;
};

struct Reader
{
  std::string name;
  int64_t handled = 0;  // when the last handled message was sent
};

struct Shared
{
  std::mutex mutex;
  std::condition_variable done;
  std::map<double, Loop> loops;
  std::map<const void *, Reader> readers;
  std::set<std::string> awaited;
  int64_t since = 0;
  std::atomic<bool> holding = false, reseeded = false;  // loops run freely until the first step
  std::atomic<unsigned> seed = 0;

  bool heard() const
  {
    return std::none_of(readers.begin(), readers.end(), [this](const auto & entry) {
      return entry.second.handled < since && awaited.count(entry.second.name);
    });
  }
};
Shared & shared = *new Shared;  // never destroyed, since threads outlive main
using Lock = std::unique_lock<std::mutex>;

// The WallRate of this thread. controller_server starts a thread for each goal.
thread_local struct Pace
{
  const void * rate = nullptr;
  Loop * loop = nullptr;
  ~Pace()
  {
    Lock lock(shared.mutex);
    if (loop) {
      loop->unreported = true;
    }
    shared.done.notify_one();
  }
} pace;

// What this thread has taken. Its callbacks are over when it next waits.
thread_local std::map<const void *, Reader> taken;

// Python and pluginlib load libraries privately, where RTLD_NEXT does not look.
template <class Function>
Function * find(const char * library, const char * name)
{
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD), *found = dlsym(handle, name);
  if (!handle || !found) {
    fprintf(stderr, "lockstep: %s has no %s\n", library, name);
    abort();
  }
  return reinterpret_cast<Function *>(found);
}
#define REAL(name) static const auto real = find<decltype(name)>("librcl.so", #name)

char answer(std::istringstream request)
{
  std::string verb;
  double seconds, number;
  request >> verb >> seconds;
  const std::chrono::duration<double> patience(seconds);
  Lock lock(shared.mutex);
  if (verb == "heard") {
    request >> shared.since;
    shared.awaited = {std::istream_iterator<std::string>(request), {}};
    const bool heard = shared.done.wait_for(lock, patience, [] { return shared.heard(); });
    shared.awaited.clear();
    return heard;
  }
  request >> number;
  if (verb == "seed") {
    shared.seed = number;
    return shared.reseeded = true;
  }
  Loop & loop = shared.loops[number];
  shared.holding = true;
  if (!loop.unreported) {  // a new loop runs its first cycle unasked
    loop.parked = false;
    loop.wake.notify_one();
  }
  if (!shared.done.wait_for(lock, patience, [&] { return loop.unreported; })) {
    return 0;
  }
  loop.unreported = false;
  return loop.parked ? 1 : 2;
}

__attribute__((constructor)) void serve()
{
  const int socket = atoi(getenv("LOCKSTEP_FD"));
  unsetenv("LD_PRELOAD");
  std::thread([socket] {
    char text[1024];
    for (ssize_t size; (size = read(socket, text, sizeof text)) > 0;) {
      const char reply = answer(std::istringstream({text, size_t(size)}));
      if (write(socket, &reply, 1) < 0) {
        break;
      }
    }
    Lock lock(shared.mutex);  // the rig has gone
    shared.holding = false;
    for (auto & [hertz, loop] : shared.loops) {
      loop.parked = false;
      loop.wake.notify_one();
    }
    kill(getpid(), SIGINT);
  }).detach();
}

}  // namespace

#define WALL_RATE "_ZN6rclcpp8WallRateC1Ed"
void wall_rate(void * self, double hertz) asm(WALL_RATE);
void wall_rate(void * self, double hertz)
{
  find<decltype(wall_rate)>("librclcpp.so", WALL_RATE)(self, hertz);
  pace.rate = self;
  Lock lock(shared.mutex);
  pace.loop = &shared.loops[hertz];
}

#define RATE_SLEEP "_ZN6rclcpp4Rate5sleepEv"
bool rate_sleep(void * self) asm(RATE_SLEEP);
bool rate_sleep(void * self)
{
  static const auto real = find<decltype(rate_sleep)>("librclcpp.so", RATE_SLEEP);
  Lock lock(shared.mutex);
  if (self != pace.rate || !shared.holding) {
    lock.unlock();
    return real(self);
  }
  pace.loop->parked = pace.loop->unreported = true;
  shared.done.notify_one();
  pace.loop->wake.wait(lock, [] { return !pace.loop->parked; });
  return true;
}

// After `seed`, MPPI's own function draws its noise again, just before the next use.
#define ADD_NOISE \
  "_ZN4mppi14NoiseGenerator17setNoisedControlsERNS_6models5StateERKNS1_15ControlSequenceE"
void add_noise(void * self, void * state, void * controls) asm(ADD_NOISE);
void add_noise(void * self, void * state, void * controls)
{
  constexpr auto mppi = "libmppi_controller.so";
  static const auto real = find<decltype(add_noise)>(mppi, ADD_NOISE);
  static const auto draw =
    find<void(void *)>(mppi, "_ZN4mppi14NoiseGenerator22generateNoisedControlsEv");
  static const auto engine =
    find<std::mt19937>(mppi, "_ZZN2xt6random25get_default_random_engineEvE2mt");
  if (shared.reseeded.exchange(false)) {
    engine->seed(shared.seed);
    draw(self);
  }
  real(self, state, controls);
}

rmw_subscription_t * rmw_create_subscription(
  const rmw_node_t * node, const rosidl_message_type_support_t * type, const char * topic,
  const rmw_qos_profile_t * qos, const rmw_subscription_options_t * options)
{
  REAL(rmw_create_subscription);
  const auto made = real(node, type, topic, qos, options);
  Lock lock(shared.mutex);
  if (made) {
    shared.readers[made] = {topic};
  }
  return made;
}

rmw_ret_t rmw_destroy_subscription(rmw_node_t * node, rmw_subscription_t * reader)
{
  REAL(rmw_destroy_subscription);
  taken.erase(reader);
  {
    Lock lock(shared.mutex);
    shared.readers.erase(reader);
    shared.done.notify_one();
  }
  return real(node, reader);
}

rmw_ret_t rmw_take_with_info(
  const rmw_subscription_t * reader, void * message, bool * got, rmw_message_info_t * info,
  rmw_subscription_allocation_t * allocation)
{
  REAL(rmw_take_with_info);
  const auto status = real(reader, message, got, info, allocation);
  if (*got) {
    taken[reader] = {reader->topic_name, info->source_timestamp};
  }
  return status;
}

rmw_ret_t rmw_take_serialized_message_with_info(
  const rmw_subscription_t * reader, rmw_serialized_message_t * message, bool * got,
  rmw_message_info_t * info, rmw_subscription_allocation_t * allocation)
{
  REAL(rmw_take_serialized_message_with_info);
  const auto status = real(reader, message, got, info, allocation);
  if (*got) {
    taken[reader] = {reader->topic_name, info->source_timestamp};
  }
  return status;
}

rmw_ret_t rmw_take_request(
  const rmw_service_t * reader, rmw_service_info_t * info, void * request, bool * got)
{
  REAL(rmw_take_request);
  const auto status = real(reader, info, request, got);
  if (*got) {
    taken[reader] = {reader->service_name, info->source_timestamp};
    Lock lock(shared.mutex);
    shared.readers[reader].name = reader->service_name;
  }
  return status;
}

rmw_ret_t rmw_wait(
  rmw_subscriptions_t * readers, rmw_guard_conditions_t * guards, rmw_services_t * services,
  rmw_clients_t * clients, rmw_events_t * events, rmw_wait_set_t * set, const rmw_time_t * timeout)
{
  REAL(rmw_wait);
  if (!taken.empty()) {
    Lock lock(shared.mutex);
    for (const auto & [key, reader] : taken) {
      shared.readers[key] = reader;
    }
    taken.clear();
    if (!shared.awaited.empty() && shared.heard()) {
      shared.done.notify_one();
    }
  }
  return real(readers, guards, services, clients, events, set, timeout);
}
