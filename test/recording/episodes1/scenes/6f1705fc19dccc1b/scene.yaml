format: 1
cameras:
  front: {image_topic: /front/image, info_topic: /front/info, depth_topic: /front/depth, mask_topic: /front/mask, latency: 0.04}
virtual_cameras:
  top:
    pose:
      position: [0.0, 0.0, 0.5]
      orientation: [1.0, 0.0, 0.0, 0.0]
    size: [64, 48]
    fov: 0.9
    rate: 10.0
robots:
  gantry:
    urdf: robot0.urdf
    pose:
      position: [-0.08, 0.0, 0.03]
    tool_link: paddle
objects:
  block:
    mesh: files/block.obj
    color: [0.8, 0.1, 0.1]
    pose:
      position: [0.0, 0.0, 0.025]
  rope:
    kind: rope
    polyline:
    - [0.0, 0.1, 0.01]
    - [0.08, 0.1, 0.01]
    color: [0.1, 0.7, 0.2]
    pose:
      position: [0.0, 0.0, 0.0]
    radius: 0.01
