<!-- The kitchen table. kitchen/objects.py fills in the blanks for each episode. -->
<mujoco>
  <include file="stage.xml"/>
  <asset>
    <model name="arm" file="arm.xml"/>
    <texture name="tiles" type="2d" builtin="flat" width="256" height="256"/>
    <material name="tiles" texture="tiles" specular="0"/>
    $assets
  </asset>
  <default>
    <!-- Group 3 is not drawn. -->
    <default class="solid">
      <geom type="box" group="3" friction="0.8"/>
    </default>
  </default>

  <worldbody>
    <geom class="look" type="plane" size="1 0.5 1" pos="-0.8 0 0.5" xyaxes="0 1 0 0 0 1" material="tiles"/>
    <camera name="counter" pos="0.56 0 0.6" xyaxes="0 1 0 -0.68 0 0.733" fovy="52"/>
    <frame pos="-0.5 0 0">
      <attach model="arm" body="base" prefix="arm/"/>
    </frame>
    $bodies
  </worldbody>
</mujoco>
