#!/usr/bin/env bash
# Usage: scripts/build_messages.sh VENV
# The ROS wheels have no tf2_msgs and no control_msgs. This builds the few interfaces that we use of them into a venv
# that has those wheels and the `ros-build` extra. It skips a package that exists, as in a ROS installation.
set -euo pipefail

venv=$(realpath "$1")
python=$venv/bin/python
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT

# define PACKAGE/FILE LINE...
define() {
    mkdir -p "$(dirname "$sources/$1")"
    printf '%s\n' "${@:2}" >"$sources/$1"
}

# build PACKAGE DEPENDENCY FEATURE
build() {
    local source=$sources/$1
    "$python" -c "import $1.msg" 2>/dev/null && return
    if ! command -v cmake >/dev/null || ! command -v c++ >/dev/null; then
        echo "Without cmake and a C++ compiler $1 is not built, so $3 stays off and its tests skip." >&2
        return
    fi
    echo "Building $1 into $venv." >&2
    cat >"$source/package.xml" <<END
<package format="3">
  <name>$1</name>
  <version>0.0.0</version>
  <description>What realissim uses of $1</description>
  <maintainer email="nobody@example.org">realissim</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
END
    cat >"$source/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.20)
project($1)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package($2 REQUIRED)
# These name folders of the machine on which the wheels were built.
get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX "__rosidl_generator_py$")
set_target_properties(\${targets} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
rosidl_generate_interfaces($1 $(cd "$source" && echo */*) DEPENDENCIES $2)
ament_package()
END
    local options=(-DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" -DPython3_EXECUTABLE="$python")
    (
        export AMENT_PREFIX_PATH=$venv PATH=$venv/bin:$PATH
        cmake -S "$source" -B "$source/build" "${options[@]}" -DBUILD_TESTING=OFF &&
            cmake --build "$source/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-2}" &&
            cmake --install "$source/build"
    ) >"$source/log" 2>&1 || {
        tail -n 30 "$source/log" >&2
        echo "Error: $1 could not be built, as it says above. It needs Python's headers (python3-dev)." >&2
        exit 1
    }
}

# Names, types and order are those of Jazzy, since the type hashes must agree with a real driver's.
define tf2_msgs/msg/TFMessage.msg 'geometry_msgs/TransformStamped[] transforms'
flags=('bool stalled' 'bool reached_goal')
progress=('float64 position' 'float64 effort' "${flags[@]}")
state='sensor_msgs/JointState state'
define control_msgs/msg/GripperCommand.msg 'float64 position' 'float64 max_effort'
define control_msgs/action/GripperCommand.action 'GripperCommand command' --- "${progress[@]}" --- "${progress[@]}"
define control_msgs/action/ParallelGripperCommand.action \
    'sensor_msgs/JointState command' --- "$state" "${flags[@]}" --- "$state"

build tf2_msgs geometry_msgs TF
build control_msgs sensor_msgs "gripper control"
