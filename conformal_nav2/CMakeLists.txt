cmake_minimum_required(VERSION 3.16)
project(conformal_nav2 CXX)
set(CMAKE_CXX_STANDARD 17 CACHE STRING "")

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(nav2_mppi_controller REQUIRED)
find_package(pluginlib REQUIRED)
find_package(sensor_msgs REQUIRED)

add_library(conformal_critic SHARED src/conformal_critic.cpp)
target_include_directories(conformal_critic PRIVATE ../include)
# Without these, the loops over the trajectories are not vectorised.
target_compile_options(conformal_critic PRIVATE -O3 -ffast-math -Wall -Wextra)
if(TARGET nav2_mppi_controller::mppi_controller)
  target_link_libraries(conformal_critic
    nav2_mppi_controller::mppi_controller pluginlib::pluginlib ${sensor_msgs_TARGETS})
else()
  # Up to Jazzy, MPPI exports neither a target nor its need for xtensor.
  find_package(xsimd REQUIRED)
  find_package(xtensor REQUIRED)
  ament_target_dependencies(conformal_critic nav2_mppi_controller pluginlib sensor_msgs)
  target_link_libraries(conformal_critic xtensor xtensor::use_xsimd)
endif()

install(TARGETS conformal_critic LIBRARY DESTINATION lib)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})
ament_python_install_package(${PROJECT_NAME})
pluginlib_export_plugin_description_file(nav2_mppi_controller critics.xml)
ament_package()
