import pytest

from rig.replicas import make_replica, wait_until_settled


class Cluster:
    """Replicas of one config. The lease is long, so that a slow machine takes none of them for dead."""

    def __init__(self, database, folder, adopt):
        self.database = database
        self.config = {}
        self._folder = folder
        self._adopt = adopt

    def configure(self, *, in_flight=1, lease="60s", delivery=None, **config):
        delivery = {"retry_initial": "20ms", "retry_max": "200ms", "in_flight": in_flight, **(delivery or {})}
        self.config, self._lease = {"delivery": delivery, **config}, lease
        return self

    def make(self, label, url=None, **overrides):
        folder, cluster = self._folder / label, {"lease": self._lease}
        return self._adopt(
            make_replica(folder, url or self.database.url(), cluster, **self.config | overrides)
        )

    def start(self, *labels):
        replicas = [self.make(label).start() for label in labels]
        self.settle(*replicas)
        return replicas

    def settle(self, *replicas):
        wait_until_settled(self.database, replicas)

    def one_by_one(self, *labels):
        """The first one has the lead."""
        replicas = []
        for label in labels:
            replicas.append(self.make(label).start())
            self.settle(*replicas)
        return replicas

    @property
    def desk(self):
        """A machine that has the config, and on which no replica runs."""
        return self.make("desk")


@pytest.fixture
def cluster(postgres, tmp_path, adopt):
    return Cluster(postgres.new_database(), tmp_path, adopt)
