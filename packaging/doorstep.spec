# For PyInstaller, by way of `make binaries`. It freezes the Doorstep that is installed beside it.
#
# The executables share a folder of libraries. A one-file build would unpack itself at each start and run as
# a child of its unpacker, so a signal, systemd's watchdog and the state's lock would see different processes.

from importlib.metadata import distribution, entry_points

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

OURS = ["connectors", "gateway_client"]
plugins = [*entry_points(group="doorstep.connectors"), *entry_points(group="doorstep.sinks")]

analysis = Analysis(
    ["launcher.py"],
    # Sources and sinks are found by name while running.
    hiddenimports=[
        *(module for package in OURS for module in collect_submodules(package)),
        *collect_submodules("asyncssh"),  # It imports its algorithms by name.
        *collect_submodules("apprise"),  # It imports its services by name.
        *collect_submodules("psycopg"),  # Its compiled part imports these, where PyInstaller cannot see it.
        *collect_submodules("tzdata"),  # A host need not have time zones of its own.
        *(plugin.module for plugin in plugins),
    ],
    datas=[
        *(found for name in {"doorstep", *(plugin.dist.name for plugin in plugins)} for found in copy_metadata(name)),
        *(found for package in [*OURS, "apprise", "tzdata"] for found in collect_data_files(package)),
        (str(distribution("doorstep").locate_file("doorstep_units")), "doorstep_units"),
    ],
    # A setting's description is read from its source code, and Apprise finds its services by listing a folder.
    module_collection_mode=dict.fromkeys([*OURS, "apprise"], "pyz+py"),
    excludes=["connectors.testing", "setuptools", "tkinter"],
)
archive = PYZ(analysis.pure)
executables = [
    EXE(archive, analysis.scripts, name=name, exclude_binaries=True, contents_directory="lib")
    for name in distribution("doorstep").entry_points.select(group="console_scripts").names
]
COLLECT(*executables, analysis.binaries, analysis.datas, name="doorstep")
