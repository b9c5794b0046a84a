from setuptools import find_packages, setup

setup(
    name="realissim",
    version="0.1.0",
    packages=find_packages(include=["realissim*"]),
    entry_points={"console_scripts": ["realissim = realissim.cli:main"]},
)
