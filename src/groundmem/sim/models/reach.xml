<!-- The reach tasks' scene. reach/env.py puts in each arm and its ball. -->
<mujoco>
  <include file="stage.xml"/>
  <asset>
    <model name="arm" file="arm.xml"/>
  </asset>
  <worldbody>
    $arms
  </worldbody>
</mujoco>
