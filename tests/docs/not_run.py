"""The commands in the docs that are not run here, each with its reason.

Those of cvsdk still go through its option parser, and a script or module that is named must exist.
"""

NOT_RUN = {
    r"(\S+/)?pip install |python -m venv ": "installs packages; tests/test_install.py installs the extras",
    r"scripts/quickstart": "sets up .venv; tests/test_install.py runs the script that it starts",
    r"scripts/test": "runs this suite",
    r"(aws|az|gcloud) ": "needs a live account",
    r"docker ": "needs a Docker engine",
    r"(journalctl|systemctl) |rm -r ~/\.config/systemd/": "is for the Pi",
    r"cvsdk edge deploy ": "needs a Pi; tests/edge/test_deploy.py deploys to a local ssh server",
    r"cvsdk edge run .*(--sink iothub|fruit_scanner/edge\.toml)": (
        "needs an IoT Hub; tests/edge/test_fruit_scanner.py has a broker play one"
    ),
    r"python (-m )?benchmarks": "takes minutes, and real data or a peer",
    r"python -m cvsdk\.testing": "takes minutes; tests/contract runs that suite",
    r"python examples/": "has a test of its own, which test_examples.py names",
}
