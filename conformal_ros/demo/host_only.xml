<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with no network transport at all: discovery and data both use shared memory. -->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>memory_only</transport_id>
        <type>SHM</type>
        <segment_size>16777216</segment_size>
        <maxMessageSize>4194304</maxMessageSize>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="conformal_host_only" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>memory_only</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
