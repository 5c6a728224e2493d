<!-- A cabinet with a drawer, a stove with a knob, and a block. cabinet.py places the block. -->
<mujoco>
  <include file="stage.xml"/>
  <asset>
    <model name="arm" file="arm.xml"/>
  </asset>
  <default>
    <default class="carcass">
      <geom type="box" rgba="0.36 0.24 0.16 1" contype="0"/>
    </default>
    <default class="tray">
      <geom type="box" rgba="0.3 0.42 0.55 1" contype="0" mass="0.05"/>
    </default>
  </default>

  <worldbody>
    <frame pos="-0.5 0 0">
      <attach model="arm" body="base" prefix="arm/"/>
    </frame>
    <body name="cabinet" pos="0 0.28 0">
      <geom class="carcass" size="0.092 0.082 0.004" pos="0 0.004 0.066"/>
      <geom class="carcass" size="0.005 0.082 0.031" pos="0.087 0.004 0.031"/>
      <geom class="carcass" size="0.005 0.082 0.031" pos="-0.087 0.004 0.031"/>
      <body name="drawer">
        <joint name="drawer" type="slide" axis="0 -1 0" range="0 0.15" frictionloss="1.5" damping="2"
               armature="0.5"/>
        <geom class="tray" size="0.075 0.075 0.003" pos="0 0 0.005" rgba="0.75 0.82 0.88 1"/>
        <geom class="tray" size="0.004 0.075 0.026" pos="0.076 0 0.028"/>
        <geom class="tray" size="0.004 0.075 0.026" pos="-0.076 0 0.028"/>
        <geom class="tray" size="0.08 0.004 0.026" pos="0 0.076 0.028"/>
        <geom class="tray" size="0.09 0.004 0.029" pos="0 -0.083 0.031"/>
        <geom name="handle" class="tray" size="0.014 0.024 0.01" pos="0 -0.111 0.035" rgba="0.85 0.85 0.8 1"/>
      </body>
    </body>
    <body name="stove" pos="0.02 -0.27 0">
      <geom class="look" type="cylinder" size="0.075 0.001" rgba="0.12 0.12 0.13 1"/>
      <!-- The glow lies under the table until cabinet.py raises it. -->
      <body name="glow" pos="0 0 -0.01" gravcomp="1">
        <joint name="glow" type="slide" axis="0 0 1" damping="100"/>
        <geom type="cylinder" size="0.062 0.002" rgba="0.95 0.1 0.05 1" contype="0" conaffinity="0"/>
      </body>
      <body name="knob" pos="-0.14 0 0.02">
        <joint name="knob" axis="0 0 1" range="0 1.5708" frictionloss="0.02" damping="0.002" armature="0.002"/>
        <geom name="knob" type="cylinder" size="0.018 0.018" rgba="0.25 0.25 0.27 1" contype="0" mass="0.05"/>
        <geom class="look" type="box" size="0.008 0.002 0.001" pos="0.008 0 0.018" rgba="1 1 1 1"/>
      </body>
    </body>
    <body name="block" pos="0 0 0.02">
      <freejoint name="block"/>
      <geom name="block" type="box" size="0.02 0.02 0.02" mass="0.05" friction="0.8" rgba="0.15 0.7 0.2 1"/>
    </body>
  </worldbody>
</mujoco>
