<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS passes messages between processes through a 0.5 MB segment of shared memory. One raw camera frame
  overflows it, and is lost. The segment belongs to the publisher, so start the camera drivers with this profile:

    export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml     # Kilted and later
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml    # Jazzy
-->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
