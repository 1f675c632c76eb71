<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's own shared-memory segment is 512 KB, which loses nearly every 1080p image. This one
  holds five. UDP stays, for subscribers on other computers.

  A node that is started again is found sooner than with the defaults, which wait 3 s between
  announcements and go on writing to the dead one for 20 s.

  Any program that opens one of our ports can be held up for a third of healthy_check_timeout_ms. The
  default, 1000, makes the guidance that waits meanwhile too old. At 250, on a busy machine, a restart
  can leave a link between nodes dead.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
      <healthy_check_timeout_ms>600</healthy_check_timeout_ms>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>4194304</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="weed_perception" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseDuration>
            <sec>4</sec>
            <nanosec>0</nanosec>
          </leaseDuration>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>300000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
