<!-- What every scene shares: the solver's settings, the light, the table and the fixed cameras. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.00625" integrator="implicitfast" cone="elliptic" impratio="10" tolerance="1e-6"/>
  <statistic extent="1" center="-0.1 0 0.1"/>
  <visual>
    <quality offsamples="0" shadowsize="1024" numslices="20" numstacks="6" numquads="1"/>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.22 0.22 0.22" specular="0 0 0"/>
    <map znear="0.01" zfar="10" shadowclip="1.2"/>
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
    <texture type="skybox" builtin="gradient" rgb1="0.4 0.43 0.5" rgb2="0.12 0.13 0.16" width="32" height="192"/>
    <material name="wood" texture="wood" specular="0"/>
  </asset>

  <worldbody>
    <light directional="true" pos="0.2 0.4 2" dir="-0.15 -0.2 -1" diffuse="0.45 0.45 0.45" specular="0.1 0.1 0.1"/>
    <geom name="table" type="plane" size="0.72 0.72 1" pos="-0.1 0 0" material="wood"/>
    <camera name="front" pos="0.5 0 0.66" xyaxes="0 1 0 -0.8 0 0.6" fovy="58"/>
    <camera name="spectator" pos="0.7 -0.44 0.66" xyaxes="0.47 0.883 0 -0.47 0.25 0.846" fovy="42"/>
  </worldbody>
</mujoco>
