from tests.support.gateway import BIN
from tests.support.servers import free_port
from tests.support.waiting import eventually


def test_the_demo_leaves_a_real_installation_alone_when_django_admin_starts_it(install, cluster):
    installation = install()
    command = BIN / "django-admin", "demo", "--postgres", cluster.new_database(), "--port", free_port()
    demo = installation.spawn(*command, DJANGO_SETTINGS_MODULE="toolplane.settings")
    eventually(lambda: demo.poll() is not None or "ToolPlane demo" in demo.log.read_text(), 90)
    assert installation.json("get", "principals") == []
    assert (demo.wait(), "`toolplane demo`" in demo.log.read_text()) == (1, True)
