#!/usr/bin/env bash
# Usage: scripts/build_tf2_msgs.sh VENV
# The ROS wheels have no tf2_msgs. This builds the one message that /tf carries into a venv that has those wheels
# and the `ros-build` extra. It does nothing where tf2_msgs exists, as in any ROS installation.
set -euo pipefail

venv=$(realpath "$1")
python=$venv/bin/python
"$python" -c 'import tf2_msgs.msg' 2>/dev/null && exit 0
if ! command -v cmake >/dev/null || ! command -v c++ >/dev/null; then
    echo "Without cmake and a C++ compiler tf2_msgs is not built, so TF stays off and its tests skip." >&2
    exit 0
fi

echo "Building tf2_msgs into $1." >&2
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
mkdir "$source/msg"
echo 'geometry_msgs/TransformStamped[] transforms' >"$source/msg/TFMessage.msg"
cat >"$source/package.xml" <<'END'
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.0</version>
  <description>TFMessage alone</description>
  <maintainer email="nobody@example.org">realissim</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
END
cat >"$source/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
# These name folders of the machine on which the wheels were built.
foreach(package builtin_interfaces std_msgs geometry_msgs)
  set_target_properties(${package}::${package}__rosidl_generator_py PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
endforeach()
rosidl_generate_interfaces(tf2_msgs msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()
END

export AMENT_PREFIX_PATH=$venv PATH=$venv/bin:$PATH
options=(-DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" -DPython3_EXECUTABLE="$python" -DBUILD_TESTING=OFF)
{
    cmake -S "$source" -B "$source/build" "${options[@]}" &&
        cmake --build "$source/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-2}" &&
        cmake --install "$source/build"
} >"$source/log" 2>&1 || {
    tail -n 30 "$source/log" >&2
    echo "Error: tf2_msgs could not be built, as it says above. It needs Python's headers (python3-dev)." >&2
    exit 1
}
