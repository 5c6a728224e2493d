<!-- A five-joint arm with a parallel gripper. arm.py solves its kinematics from the lengths here. -->
<mujoco>
  <compiler angle="radian"/>
  <default>
    <!-- Soft servos on heavy rotors: under stiffer ones, a cube creeps out of the fingers at this time step. -->
    <joint axis="0 1 0" armature="0.6"/>
    <geom contype="0" conaffinity="0" density="60" rgba="0.93 0.93 0.94 1"/>
    <position kp="700" kv="38" forcerange="-20 20"/>
    <default class="dark">
      <geom type="cylinder" rgba="0.2 0.21 0.23 1"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.2" solreflimit="0.0125 1"/>
      <geom type="box" size="0.009 0.005 0.036" pos="0 0.005 0.024" rgba="0.16 0.16 0.18 1" contype="1"
            priority="1" friction="1.2" solref="0.0125 1"/>
      <position kp="400" kv="16" forcerange="-8 8"/>
    </default>
  </default>

  <worldbody>
    <body name="base">
      <geom class="dark" size="0.085 0.015" pos="0 0 0.015"/>
      <body name="turret" pos="0 0 0.22" gravcomp="1">
        <joint name="turret" axis="0 0 1"/>
        <geom type="cylinder" size="0.06 0.095" pos="0 0 -0.095"/>
        <geom class="dark" size="0.062" fromto="0 -0.07 0 0 0.07 0"/>
        <body name="upper_arm" gravcomp="1">
          <joint name="shoulder"/>
          <geom type="capsule" size="0.043" fromto="0 0 0 0.44 0 0"/>
          <body name="forearm" pos="0.44 0 0" gravcomp="1">
            <joint name="elbow"/>
            <geom class="dark" size="0.05" fromto="0 -0.056 0 0 0.056 0"/>
            <geom type="capsule" size="0.032" fromto="0 0 0 0.44 0 0"/>
            <body name="wrist" pos="0.44 0 0" gravcomp="1">
              <joint name="wrist"/>
              <geom class="dark" size="0.038" fromto="0 -0.042 0 0 0.042 0"/>
              <geom type="cylinder" size="0.029 0.04" pos="0 0 -0.04"/>
              <body name="hand" pos="0 0 -0.19" gravcomp="1">
                <joint name="roll" axis="0 0 1"/>
                <geom class="dark" size="0.032 0.009" pos="0 0 0.101"/>
                <geom type="box" size="0.02 0.054 0.017" pos="0 0 0.076" contype="1"/>
                <geom class="dark" type="box" size="0.024 0.016 0.007" pos="-0.044 0 0.1"/>
                <camera name="wrist" pos="-0.066 0 0.088" xyaxes="0 -1 0 0.86 0 0.51" fovy="68"/>
                <body name="left" gravcomp="1">
                  <joint name="left" class="finger"/>
                  <geom name="left" class="finger"/>
                </body>
                <body name="right" euler="0 0 3.14159265" gravcomp="1">
                  <joint name="right" class="finger"/>
                  <geom name="right" class="finger"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="left" joint2="right" solref="0.0125 1"/>
  </equality>

  <actuator>
    <position name="turret" joint="turret"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist"/>
    <position name="roll" joint="roll"/>
    <position name="left" joint="left" class="finger"/>
    <position name="right" joint="right" class="finger"/>
  </actuator>
</mujoco>
