"""The fakes and the sources against what other people have published: specifications, clients and samples."""

import asyncio
import hmac
import json
import os
import time
from datetime import UTC, datetime

import atlassian
import doorstep_github
import gidgethub.httpx
import gidgethub.sansio
import gitlab
import httpx
import jsonschema
import pytest
import slack_sdk
import standardwebhooks
from openapi_schema_validator import OAS30Validator
from slack_sdk.signature import SignatureVerifier

from connectors.contract import CatalogEntry, entity_schema
from connectors.pull import Delivery, Found, all_rows, by_link
from connectors.sources.jira import _adf
from rig import outside
from rig.apis import Response
from tests.apis.sources import HOUR, PAST_A_SWEEP, connector_for, on

SPECIFICATIONS = {
    "JiraCloud": {"": "jira-cloud-v3.json"},
    "JiraDataCenter": {"/rest": "jira-dc-10.3.json"},
    "ConfluenceCloud": {"": "confluence-cloud-v1.json", "/wiki/api/v2": "confluence-cloud-v2.json"},
    "ConfluenceDataCenter": {"": "confluence-dc-10.0.json"},
    "GitHub": {"": "github-rest.json"},
}
# Known to the real services, but not to these copies of their specifications.
UNDECLARED = {"/repositories/{id}/issues", "/repos/{owner}/{repo}/pulls/{pull_number}/comments"}


def specification(name):
    return outside.specification(name) or pytest.skip("DOORSTEP_SPECS is not set")


def from_npm(package, file):
    found = outside.from_npm(package, file)
    if found is None and os.environ.get("DOORSTEP_REQUIRE_BROKERS") != "1":
        pytest.skip(f"{package} cannot be fetched")
    return found


def delivery(headers, body):
    return Delivery(httpx.Headers(headers), body)


def webhook_of(source_type):
    return connector_for(source_type).manifest.webhook


@pytest.fixture
def traffic(site, trial):
    """The requests of a full run, an incremental one and a sweep."""
    ids = site.add_together(["order"] * 12)
    site.add("other", is_other_kind=True, attachment="a.csv", restricted=True, parent=site.docs[ids[0]].id)
    trial.settings["include_restricted"] = True
    trial.run()
    for number in range(12):
        site.comment(ids[0], "remark", restricted=number == 0)
    site.advance(HOUR)
    trial.run()
    site.delete_comments(ids[0])
    site.advance(PAST_A_SWEEP)
    trial.run()
    return [request for request in site.requests if request.route not in UNDECLARED]


def resolved(node, spec):
    if "$ref" not in node:
        return node
    for part in node["$ref"].split("/")[1:]:
        spec = spec[part]
    return spec


@on("jira-cloud", "jira-dc", "confluence-cloud", "confluence-dc", "github")
def test_requests_are_declared_and_replies_valid(site, traffic):
    operations = {}
    for prefix, name in SPECIFICATIONS[type(site).__name__].items():
        spec = specification(name)
        if (
            name == "jira-dc-10.3.json"
        ):  # It declares every field an object, and a list of projects one project.
            spec["components"]["schemas"]["IssueBean"]["properties"] |= {"fields": {}, "renderedFields": {}}
        operations |= {prefix + path: (spec, methods.get("get")) for path, methods in spec["paths"].items()}
    for request in traffic:
        spec, operation = operations[request.route]
        declared = {resolved(parameter, spec)["name"] for parameter in operation.get("parameters", ())}
        assert request.query.keys() <= declared | {"after"}, request.path
        success = next(reply for status, reply in operation["responses"].items() if status.startswith("2"))
        schema = next(iter(success["content"].values()))["schema"]
        body = request.response.body
        for value in body if request.route == "/rest/api/2/project" else [json.loads(json.dumps(body))]:
            OAS30Validator(schema | {"components": spec["components"]}).validate(value)


def assert_known(row, sample):
    assert row.keys() <= sample.keys()


@on("slack")
def test_slacks_parameters_and_fields_exist(traffic):
    spec, samples = specification("slack-web-api.json"), specification("slack-field-samples.json")
    for request in traffic:
        assert request.query.keys() <= {p["name"] for p in spec["paths"][request.path]["get"]["parameters"]}
        body, sample = request.response.body, samples.get(request.path[1:])
        if sample:
            assert_known(body, sample)
            for name in body.keys() & {"messages", "channels"}:
                for row in body[name]:
                    assert_known(
                        row,
                        samples["conversations.list" if name == "channels" else "conversations.history"][
                            name
                        ][0],
                    )
    events = [samples[name] for name in samples if name.endswith("Payload")]
    for event in events:
        text = json.dumps(event).replace('"channel": ""', '"channel": "C1"')
        event = json.loads(text.replace('ts": ""', 'ts": "1700000000.000100"'))
        assert webhook_of("slack").hints(delivery({}, json.dumps(event).encode())) == ["C1/1700000000.000100"]


@on("gitlab")
def test_gitlabs_fields_exist_and_its_samples_are_read(trial, traffic):
    samples = specification("gitlab-samples.json")
    items = samples["issue"] | samples["merge-request"]
    for request in traffic:
        sample = {"user": samples["user"], "projects": samples["project"], "notes": samples["note"]}
        body = request.response.body
        for row in body if isinstance(body, list) else [body]:
            assert_known(row, sample.get(request.path.rpartition("/")[2], items))

    async def normalize(connector):
        project = CatalogEntry("project", "a/b", "1")
        rows = {"1/issues/1": samples["issue"], "1/merge_requests/1": samples["merge-request"]}
        return [
            connector.normalize(Found(id, project, row | {"notes": [samples["note"]]}))
            for id, row in rows.items()
        ]

    assert [(e.kind, len(e.comments)) for e in trial.ask(normalize)] == [("issue", 1), ("merge_request", 1)]
    events = [json.dumps(sample).encode() for name, sample in samples.items() if name.endswith("-event")]
    assert [webhook_of("gitlab").hints(delivery({}, event)) for event in events] == [
        ["14/issues/23"],
        ["14/merge_requests/1"],
        ["5/issues/17"],
        ["5/merge_requests/1"],
    ]


def test_other_peoples_clients_read_the_fakes(site):
    for _ in range(25):
        site.add("order")
    login = {"username": site.settings().get("email"), "password": site.token, "cloud": True}

    async def by_gidgethub():
        async with httpx.AsyncClient() as client:
            api = gidgethub.httpx.GitHubAPI(client, "test", base_url=site.url)
            return [
                row
                async for row in api.getiter(
                    "/repos/acme/ENG/issues", extra_headers={"authorization": f"Bearer {site.token}"}
                )
            ]

    def by_slack_sdk():
        pages = slack_sdk.WebClient(site.token, base_url=f"{site.url}/").conversations_history(
            channel="C00000001"
        )
        return [row for page in pages for row in page["messages"]]

    def by_jira_cloud():
        jira, rows, token = atlassian.Jira(site.url, api_version=3, **login), [], None
        while not rows or token:
            page = jira.enhanced_jql("project = 1", nextPageToken=token)
            rows, token = rows + page["issues"], page.get("nextPageToken")
        return rows

    def by_confluence(client, path):
        return [client.get(path.format(doc.id)) for doc in site.docs.values()]

    read = {
        "JiraCloud": by_jira_cloud,
        "JiraDataCenter": lambda: atlassian.Jira(site.url, token=site.token).jql_get_list_of_tickets(
            "project = 1"
        ),
        "ConfluenceCloud": lambda: by_confluence(
            atlassian.Confluence(f"{site.url}/wiki", **login), "api/v2/pages/{}"
        ),
        "ConfluenceDataCenter": lambda: [
            atlassian.Confluence(site.url, token=site.token).get_page_by_id(doc.id)
            for doc in site.docs.values()
        ],
        "GitLab": lambda: (
            gitlab.Gitlab(site.url, site.token).projects.get(1, lazy=True).issues.list(get_all=True)
        ),
        "Slack": by_slack_sdk,
        "GitHub": lambda: asyncio.run(by_gidgethub()),
    }
    assert len(read[type(site).__name__]()) == 25


def test_the_published_signature_vectors():
    sources = {"github": "github", "atlassian": "jira", "slack": "slack", "standard-webhooks": "gitlab"}
    vectors = specification("signature-vectors.json")
    for vector in vectors:
        secret, body = vector["secret"], vector["body"].encode()
        proof = webhook_of(sources[vector["scheme"]]).proof_for(secret)
        assert [proof.holds(delivery(vector["headers"], each), secret) for each in (body, body + b"\n")] == [
            True,
            False,
        ]
    assert {vector["scheme"] for vector in vectors} == set(sources)


def test_other_peoples_signers_and_verifiers_agree(start_site):
    now, secret = time.time(), "whsec_c2VjcmV0LW9mLTI0LWJ5dGVzLWxvbmch"
    headers, body = start_site("slack").webhook("C1/1.0", "s", now)
    assert SignatureVerifier("s").is_valid_request(body, headers)
    headers, body = start_site("github").webhook("1/1", "s", now)
    gidgethub.sansio.validate_event(body, signature=headers["X-Hub-Signature-256"], secret="s")
    signature = standardwebhooks.Webhook(secret).sign("id", datetime.fromtimestamp(1e9, UTC), "{}")
    headers = {
        "webhook-id": "id",
        "webhook-timestamp": "1000000000",
        "webhook-signature": f"v1,b2xk {signature}",
    }
    assert webhook_of("gitlab").proof_for(secret).holds(delivery(headers, b"{}"), secret)


@on("github")
def test_octokits_webhook_payloads(trial):
    events = from_npm("@octokit/webhooks-examples@7.6.1", "api.github.com/index.json")
    webhook, issues, hinted = webhook_of("github"), [], set()
    for event in events:
        for payload in event["examples"]:
            body = json.dumps(payload).encode()
            call = delivery(
                {"X-Hub-Signature-256": f"sha256={hmac.digest(b's', body, 'sha256').hex()}"}, body
            )
            assert webhook.proof_for("s").holds(call, "s")
            hinted |= {event["name"]} if webhook.hints(call) else set()
            if issue := payload.get("issue"):
                comments = [payload["comment"]] if "comment" in payload else []
                issues.append(
                    Found("1/1", CatalogEntry("repository", "a/b", "1"), issue | {"thread": comments})
                )

    async def normalize(connector):
        return list(map(connector.normalize, issues))

    validator = jsonschema.Draft202012Validator(entity_schema())
    for entity in trial.ask(normalize):
        validator.validate(json.loads(entity.to_json()))
    assert len(issues) == 38
    assert {"issues", "issue_comment", "pull_request", "pull_request_review_comment"} <= hinted
    assert "ping" not in hinted


@on("github")
def test_octokits_recorded_exchanges(site, trial):
    recorded = {}
    for name in ("paginate-issues", "rename-repository"):
        for exchange in from_npm(
            "@octokit/fixtures@23.1.2", f"scenarios/api.github.com/{name}/normalized-fixture.json"
        ):
            headers = {
                k: v.replace("https://api.github.com", site.url)
                for k, v in exchange["headers"].items()
                if k in ("link", "location")
            }
            if exchange["method"] == "get":
                recorded[exchange["path"]] = Response(exchange["response"], exchange["status"], headers)
    site.faults.append(lambda request: recorded[request.again().rstrip("?")])

    async def read(connector):
        home = "/repos/octokit-fixture-org"
        rows = await all_rows(by_link(connector.client, f"{home}/paginate-issues/issues", {"per_page": 3}))
        found = [
            doorstep_github.found(CatalogEntry("repository", "a/b", "1000"), row | {"thread": []})
            for row in rows
        ]
        return list(map(connector.normalize, found)), await connector.client.json(f"{home}/rename-repository")

    entities, renamed = trial.ask(read)
    assert [entity.id for entity in entities] == [f"1000/{number}" for number in range(13, 0, -1)]
    assert renamed["name"] == "rename-repository-newname"


@on("jira-cloud")
def test_every_adf_node_gives_up_its_text(site):
    schema = from_npm("@atlaskit/adf-schema@57.7.22", "dist/json-schema/v1/full.json")
    jsonschema.validate(site._text("order"), schema)
    shapes = [shape["properties"] for shape in schema["definitions"].values() if "properties" in shape]
    holders = {shape["type"]["enum"][0] for shape in shapes if "content" in shape and "type" in shape}
    for name in holders:
        cell = {"type": "paragraph", "content": [{"type": "text", "text": "needle"}]}
        assert "needle" in _adf.markdown({"type": name, "content": [cell]}), name
    assert len(holders) > 20
