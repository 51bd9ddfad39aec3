<?xml version="1.0" encoding="UTF-8"?>
<!--
  For large prediction messages on one computer. Fast DDS's default shared-memory segment is 512 kB,
  less than one busy Autoware message, which it then splits and, under best effort, loses.
  Export FASTDDS_DEFAULT_PROFILES_FILE (up to Jazzy: FASTRTPS_DEFAULT_PROFILES_FILE) with this
  file's path, for the predictor, this node and the planner. Other computers are reached over UDP.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_memory</transport_id>
        <type>SHM</type>
        <segment_size>16777216</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>network</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="conformal_vehicle" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>large_memory</transport_id>
          <transport_id>network</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
