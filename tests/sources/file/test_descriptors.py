import os


def test_deleted_files_do_not_stay_open(open_source, inbox):
    for number in range(300):
        inbox.put(f"{number:03}", b"x")
    source = open_source(after="delete")

    source.deliver(300)

    assert not list(inbox.path.iterdir())
    source.wait_until(lambda: not any(f"{inbox.path}/" in link for link in descriptor_targets()))


def descriptor_targets():
    return [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
