format: 1
friction: [0.7, 1.3]
mass: {tblock: {absolute: [0.1, 0.25]}}
latency: [0, 0.15]
color: {tblock: [0.6, 1.4], arm: [0.9, 1.1]}
light: [0.7, 1.2]
camera_position: {wrist: 0.004}
camera_rotation: 0.02
