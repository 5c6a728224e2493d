<!-- The counting tasks' scene. counting.py fills in the blanks for each episode. -->
<mujoco>
  <include file="stage.xml"/>
  <asset>
    <model name="arm" file="arm.xml"/>
  </asset>
  <default>
    <default class="cube">
      <geom type="box" size="0.02 0.02 0.02" mass="0.05" friction="0.8"/>
    </default>
    <default class="wall">
      <geom type="box" size="0.006 0.056 0.022" pos="0.056 0.006 0.022" rgba="0.5 0.52 0.55 1"/>
    </default>
  </default>

  <worldbody>
    <frame pos="-0.5 0 0">
      <attach model="arm" body="base" prefix="arm/"/>
    </frame>
    <body name="target" pos="$target">
      <geom class="look" type="cylinder" size="0.05 0.0004" rgba="0.55 0.25 0.7 1"/>
      <geom class="look" type="cylinder" size="0.038 0.0008" rgba="0.97 0.97 0.97 1"/>
      <geom class="look" type="cylinder" size="0.026 0.0012" rgba="0.55 0.25 0.7 1"/>
      <geom class="look" type="cylinder" size="0.013 0.0016" rgba="0.97 0.97 0.97 1"/>
    </body>
    <body name="bin" pos="$bin">
      <geom class="look" type="box" size="0.052 0.052 0.001" rgba="0.05 0.05 0.06 1"/>
      <replicate count="4" euler="0 0 1.57079633">
        <geom class="wall"/>
      </replicate>
    </body>
    <body pos="$button">
      <geom type="box" size="0.032 0.032 0.006" pos="0 0 0.006" rgba="0.2 0.21 0.23 1" contype="0"/>
      <body name="button" pos="0 0 0.03" gravcomp="1">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.012" stiffness="400" damping="30"/>
        <geom type="cylinder" size="0.022 0.009" pos="0 0 -0.009" mass="0.1" rgba="1 0.8 0.1 1" contype="0"/>
      </body>
    </body>
    $cubes
  </worldbody>
</mujoco>
