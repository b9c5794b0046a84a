"""The largest inputs that are accepted. Each is well above real use, so that going beyond one means a mistake."""

MAX_IMAGE_SIDE = 8192  # pixels
MAX_CAMERAS = 32  # real ones, and as many virtual ones
MAX_ROBOTS = 16
MAX_OBJECTS = 128
MAX_LINKS = 512  # of one robot

MAX_PARTICLES = 200_000  # of a scene's objects together
MAX_GAUSSIANS = 2_000_000  # of a scene's objects and links together
MAX_FACES = 5_000_000  # of one mesh

MAX_SCENE_FILE_BYTES = 256 * 2**10
MAX_SCENE_FILE_VALUES = 50_000  # with YAML aliases expanded
MAX_URDF_BYTES = 16 * 2**20
MAX_GEOMETRY_FILE_BYTES = 256 * 2**20  # a mesh, a texture or a body

# Along the longest side, in metres. Most meshes in millimetres, centimetres or inches fall outside.
MIN_OBJECT_SIZE = 0.002
MAX_BODY_SIZE = 2.0
MAX_FIXTURE_SIZE = 10.0
MAX_LINK_SIZE = 10.0
MIN_WORKSPACE = 0.005
MAX_COORDINATE = 100.0  # m from a frame's origin
