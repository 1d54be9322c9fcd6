import pytest

from tests.support.other_brokers import RabbitMq

USERS = {
    "anyone": ".*",
    "hypnod": r"^(?!hypnod\.locked\.)",
    "no-status": r"^(?!hypnod\.status)",
}


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), USERS, unreadable=r"secret\.") as broker:
        yield broker
