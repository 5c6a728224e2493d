<!-- Two arms, a bar and a target. handover.py places the bar. -->
<mujoco>
  <include file="stage.xml"/>
  <asset>
    <model name="arm" file="arm.xml"/>
  </asset>

  <worldbody>
    <frame pos="-0.5 0.2 0">
      <attach model="arm" body="base" prefix="left/"/>
    </frame>
    <frame pos="-0.5 -0.2 0">
      <attach model="arm" body="base" prefix="right/"/>
    </frame>
    <body name="target" pos="0.05 -0.22 0">
      <geom class="look" type="cylinder" size="0.07 0.001" rgba="0.95 0.95 0.95 1"/>
    </body>
    <body name="bar" pos="0 0 0.02">
      <freejoint name="bar"/>
      <geom name="bar" type="box" size="0.07 0.02 0.02" mass="0.03" friction="0.8" rgba="0.15 0.35 0.85 1"/>
    </body>
  </worldbody>
</mujoco>
