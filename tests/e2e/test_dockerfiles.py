"""Images that are built from Dockerfiles."""

import gzip

import bothy
import pytest
from build_tools import Repository, log, ran, tar_of, tree

DOCKERFILE = r"""# syntax=docker/dockerfile:1
ARG BASE=default
FROM $BASE AS compile
ARG WORD=hello
WORKDIR /workspace/src
COPY --chown=user:user main.c ./
RUN cc -static -DWORD="\"$WORD\"" \
    # A comment inside an instruction.
    -o app main.c

FROM default AS unused
RUN false

FROM scratch
COPY --from=compile /workspace/src/app /bin/app
ADD assets.tar.gz /srv/
COPY static /srv/static
ENV MODE=production NAME="two words"
ENV BOTH=${MODE}-${UNSET:-fallback}
LABEL team="a b"
USER 70:71
WORKDIR /srv
EXPOSE 8080 53/udp
ENTRYPOINT ["/bin/app"]
CMD ["assets/logo"]
"""
MAIN = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    printf("%s %s %d %s", WORD, getenv("BOTH"), getuid(), getcwd(0, 0));
    for (int i = 1; i < argc; i++) printf(" %d", access(argv[i], R_OK) == 0);
}
"""
FILES = {"Dockerfile": DOCKERFILE, "main.c": MAIN,
         "assets.tar.gz": gzip.compress(tar_of(("assets/logo", b"x")), mtime=0),
         "static/page": "", "static/debug.log": "", "static/keep.log": "",
         ".dockerignore": "**/*.log\n!static/keep.log\n"}


def baked(client, folder, name="app", check=True, **options):
    return client.builds.wait(client.images.build(folder, name, **options), check=check)


def test_a_multi_stage_build_gives_an_image_that_runs_as_it_says(tenant, tmp_path):
    result = tenant.cli("image", "build", "--tag", "app:1", "--build-arg", "WORD=hi", tree(tmp_path, FILES))
    image = tenant.images.get("app:1")
    assert result.stdout == f"app:1 {image.digest}\n"
    assert (image.config.entrypoint, image.config.cmd, image.config.ports, image.config.labels) == (
        ["/bin/app"], ["assets/logo"], ["53/udp", "8080/tcp"], {"team": "a b"})
    assert "NAME=two words" in image.config.env
    paths = ["assets/logo", "static/page", "static/keep.log", "static/debug.log", "/workspace/src/main.c", "/bin/sh"]
    assert tenant.run(["app", *paths], image="app:1").stdout == "hi production-fallback 70 /srv 1 1 1 0 0 0"
    assert list(tenant.workspaces.list()) == []


def test_each_step_is_cached_however_the_file_was_saved(tenant, tmp_path):
    first = baked(tenant, tree(tmp_path, FILES))
    assert ran(first) == {"line 5", "line 6", "line 7", "line 15", "line 16", "line 17", "line 22"}
    windows = {name: "\ufeff" + FILES[name].replace("\n", "\r\n") for name in ("Dockerfile", ".dockerignore")}
    again = baked(tenant, tree(tmp_path, {**windows, "static/other.log": "ignored"}))
    assert (ran(again), again.image_digest) == (set(), first.image_digest)
    assert ran(baked(tenant, tree(tmp_path, {"static/page": "new"}))) == {"line 17", "line 22"}
    assert ran(baked(tenant, tmp_path, args={"WORD": "other"}, target="compile")) == {"line 7"}
    assert ran(baked(tenant, tmp_path, target="compile", no_cache=True)) == {"line 5", "line 6", "line 7"}


def test_run_has_its_shell_its_user_and_only_the_network_that_is_allowed(tenant, outside):
    repository = Repository(outside)
    repository.commit({"sub/Dockerfile": 'FROM default\nUSER root\nSHELL ["/bin/bash", "-c"]\n'
                                         "RUN [[ $UID = 0 ]] && curl -sS http://api.test/ok >/fetched\nUSER user\n"
                                         'RUN ["sh", "-c", "id -un >who"]\n'})
    source = bothy.Source(git_url=repository.url, directory="sub")
    failed = baked(tenant, source, check=False)
    assert (failed.state_reason, failed.state_message[:13]) == ("STEP_FAILED", "Dockerfile:4:")
    assert "denied api.test" in log(tenant, failed)
    baked(tenant, source, egress=bothy.EgressPolicy(allow=["api.test:80"]))
    assert tenant.run("cat /fetched who", image="app").stdout == "okuser\n"
    assert list(tenant.workspaces.list()) == []


@pytest.mark.parametrize("text, words", [
    ("FROM default\n\nHEALTHCHECK CMD true\n", "Dockerfile:3: HEALTHCHECK is not supported"),
    ("\ufeffFROM default\r\n# note\r\nRUN true \\\r\n  more\r\nVOLUME /data\r\n",
     "Dockerfile:5: VOLUME is not supported"),
    ("RUN true\n", "Dockerfile:1: RUN comes before"),
    ("FROM default\nRUN --mount=type=cache,target=/x true\n", "Dockerfile:2: "),
    ("FROM default\nADD https://api.test/ok /ok\n", "Dockerfile:2: "),
    ("FROM default\nCOPY missing /\n", "Dockerfile:2: the context has no missing"),
    ("FROM default\nCOPY ../../etc/passwd /\n", "Dockerfile:2: ../../etc/passwd is outside the context"),
    ("FROM default\nEXPOSE http\n", "Dockerfile:2: "),
])
def test_a_mistake_is_reported_with_its_line(tenant, tmp_path, text, words):
    result = tenant.cli("image", "build", "-t", "app", tree(tmp_path, {"Dockerfile": text}), check=False)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr, result.stderr
    assert not [image.name for image in tenant.images.list() if image.project]
