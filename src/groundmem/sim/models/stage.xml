<!-- What every scene shares: the solver's settings, the light, the table and the fixed cameras. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.00625" integrator="implicitfast" cone="elliptic" impratio="10" tolerance="1e-6"/>
  <statistic extent="1" center="-0.1 0 0.1"/>
  <visual>
    <quality offsamples="0" shadowsize="2048" numslices="20" numstacks="6" numquads="1"/>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.22 0.22 0.22" specular="0 0 0"/>
    <map znear="0.01" zfar="10" shadowclip="0.9"/>
  </visual>

  <default>
    <geom solref="0.0125 1"/>
    <default class="look">
      <geom contype="0" conaffinity="0" density="0"/>
    </default>
  </default>

  <asset>
    <!-- The grain is painted when rendering starts. -->
    <texture name="wood" type="2d" builtin="flat" width="512" height="512"/>
    <material name="wood" texture="wood" specular="0"/>
  </asset>

  <worldbody>
    <light directional="true" pos="0.4 0.5 2" dir="-0.25 -0.3 -1" diffuse="0.45 0.45 0.45" specular="0.1 0.1 0.1"/>
    <geom name="table" type="plane" size="0.72 0.72 1" pos="-0.1 0 0" material="wood"/>
    <geom class="look" type="box" size="0.72 0.72 0.02" pos="-0.1 0 -0.021" rgba="0.62 0.53 0.42 1"/>
    <geom class="look" type="plane" size="6 6 12" pos="0 0 -0.5" rgba="0.2 0.21 0.24 1"/>
    <camera name="front" pos="0.5 0 0.66" xyaxes="0 1 0 -0.8 0 0.6" fovy="58"/>
    <camera name="spectator" pos="0.74 -0.46 0.66" xyaxes="0.47 0.883 0 -0.45 0.24 0.86" fovy="42"/>
  </worldbody>
</mujoco>
