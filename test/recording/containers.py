"""Ways to store messages. Each takes (messages, a new folder's path) and gives the recording's path."""

import shutil

from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from realissim.recording.bag_writer import BagWriter
from realissim.recording.messages import TF_MESSAGE, typestore


def rosbag2(storage="mcap", compression="none"):
    def store(messages, path):
        with BagWriter(path, storage, compression) as writer:
            for item in messages:
                writer.write(item)
        return path

    return store


def data_file(path):
    return path if path.is_file() else next(item for item in path.iterdir() if item.name != "metadata.yaml")


def bare(store):
    return lambda messages, path: data_file(store(messages, path))


def split(storage):
    """Twelve parts, so that the order of their names is not the order of time; and no metadata.yaml."""

    def store(messages, path):
        items = list(messages)
        size = -(-len(items) // 12)
        path.mkdir()
        for index, start in enumerate(range(0, len(items), size)):
            part = data_file(rosbag2(storage)(items[start : start + size], path / "part"))
            part.rename(path / f"bag_{index}{part.suffix}")
            shutil.rmtree(path / "part")
        return path

    return store


def plain_mcap(by_topic=False, **options):
    """Written by the MCAP library, with no message definitions; `by_topic` writes one topic after the other."""

    def store(messages, path):
        path, channels = path.with_suffix(".mcap"), {}
        with path.open("wb") as file:
            writer = McapWriter(file, chunk_size=32 << 10, **options)
            writer.start("ros2")
            for topic, type, received_ns, message in sorted(messages, key=lambda m: m.topic) if by_topic else messages:
                if topic not in channels:
                    channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(type, "", b""))
                data = bytes(typestore().serialize_cdr(message, type))
                writer.add_message(channels[topic], received_ns, data, received_ns)
            writer.finish()
        return path

    return store


def ros1(compression=None):
    def store(messages, path):
        path, connections, noetic = path.with_suffix(".bag"), {}, get_typestore(Stores.ROS1_NOETIC)
        if TF_MESSAGE not in noetic.types:
            noetic.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_MESSAGE))
        writer = Ros1Writer(path)
        writer.chunk_threshold = 32 << 10
        if compression:
            writer.set_compression(Ros1Writer.CompressionFormat[compression])
        with writer:
            for topic, type, received_ns, message in messages:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, type, typestore=noetic)
                data = typestore().cdr_to_ros1(typestore().serialize_cdr(message, type), type)
                writer.write(connections[topic], received_ns, data)
        return path

    return store


def crashed(store, kept=0.8):
    """As a killed recorder leaves it: the file ends anywhere, and metadata.yaml was never written."""

    def store_and_cut(messages, path):
        path = store(messages, path)
        with data_file(path).open("r+b") as file:
            file.truncate(int(file.seek(0, 2) * kept))
        if path.is_dir():
            (path / "metadata.yaml").unlink()
        return path

    return store_and_cut


WHOLE = {
    "mcap": rosbag2(),
    "mcap_zstd_chunks": rosbag2("mcap", "storage"),
    "mcap_zstd_file": rosbag2("mcap", "file"),
    "mcap_zstd_messages": rosbag2("mcap", "message"),
    "mcap_bare": bare(rosbag2()),
    "mcap_split": split("mcap"),
    "mcap_lz4_no_definitions": plain_mcap(compression=CompressionType.LZ4),
    "mcap_no_chunks": plain_mcap(use_chunking=False),
    "mcap_by_topic": plain_mcap(by_topic=True),
    "sqlite": rosbag2("sqlite3"),
    "sqlite_zstd_file": rosbag2("sqlite3", "file"),
    "sqlite_zstd_messages": rosbag2("sqlite3", "message"),
    "sqlite_bare": bare(rosbag2("sqlite3")),
    "sqlite_split": split("sqlite3"),
    "ros1": ros1(),
    "ros1_bz2": ros1("BZ2"),
    "ros1_lz4": ros1("LZ4"),
}
CUT_SHORT = {
    "crashed_mcap": crashed(rosbag2()),
    "crashed_mcap_zstd_chunks": crashed(plain_mcap()),
    "crashed_mcap_no_chunks": crashed(plain_mcap(use_chunking=False)),
    "crashed_sqlite": crashed(rosbag2("sqlite3")),
    "crashed_sqlite_zstd_file": crashed(rosbag2("sqlite3", "file")),
    "crashed_ros1": crashed(ros1()),
    "crashed_ros1_lz4": crashed(ros1("LZ4")),
}
