<library path="conformal_critic">
  <class type="mppi::critics::ConformalCritic" base_class_type="mppi::critics::CriticFunction">
    <description>Gives way to tracked agents, by the regions of conformal_ros</description>
  </class>
</library>
