"""A Jira issue as an entity."""

from typing import Any

from connectors.contract import Access, Attachment, Comment, Entity, IssueFields, Link, Person
from connectors.pull import Row, moment
from connectors.pull.markdown import escaped, from_html
from connectors.sources.jira import _adf


def entity(issue: Row, site: str) -> Entity:
    fields, rendered = issue["fields"], issue.get("renderedFields") or {}
    level = _name(fields.get("security"))
    return Entity(
        id=issue["id"],
        kind="issue",
        title=fields.get("summary") or "",
        body=_markdown(fields.get("description"), rendered.get("description")),
        url=f"{site}/browse/{issue['key']}",
        author=person(fields.get("reporter")),
        created=moment(fields.get("created")),
        updated=moment(fields.get("updated")),
        comments=list(map(_comment, (fields.get("comment") or {}).get("comments", ()))),
        attachments=[
            Attachment(file["filename"], file.get("content"), file.get("mimeType"), file.get("size"))
            for file in fields.get("attachment") or ()
        ],
        links=_links(fields),
        fields=IssueFields(
            key=issue["key"],
            status=_name(fields.get("status")),
            type=_name(fields.get("issuetype")),
            priority=_name(fields.get("priority")),
            assignees=[assignee] if (assignee := person(fields.get("assignee"))) else [],
            labels=sorted(fields.get("labels") or ()),
        ),
        access=Access(restricted=True, audience=[f"security-level:{level}"])
        if fields.get("security")
        else Access(),
    )


def person(user: Row | None) -> Person | None:
    if not user:
        return None
    id = user.get("accountId") or user.get("key") or user.get("name") or ""
    return Person(id, user.get("displayName"), user.get("emailAddress"))


def _comment(comment: Row) -> Comment:
    audience = [f"{seen_by['type']}:{seen_by.get('value')}"] if (seen_by := comment.get("visibility")) else []
    # A service desk's internal note. Data Center marks it by a property.
    properties = {each["key"]: each.get("value") for each in comment.get("properties") or ()}
    is_internal = str((properties.get("sd.public.comment") or {}).get("internal")).lower() == "true"
    if is_internal or comment.get("jsdPublic") is False:
        audience.append("role:agents")
    return Comment(
        id=comment["id"],
        body=_markdown(comment.get("body"), comment.get("renderedBody")),
        author=person(comment.get("author")),
        created=moment(comment.get("created")),
        updated=moment(comment.get("updated")),
        access=Access(restricted=bool(audience), audience=audience),
    )


def _links(fields: Row) -> list[Link]:
    links = [Link("parent", parent["id"])] if (parent := fields.get("parent")) else []
    for link in fields.get("issuelinks") or ():
        for way in ("outward", "inward"):
            if other := link.get(f"{way}Issue"):
                links.append(Link(link["type"][way], other["id"]))
    return links


def _markdown(body: Any, html: str | None) -> str:
    """Cloud sends a tree. Data Center sends wiki markup, which only the server can read in full."""
    if isinstance(body, str):
        return from_html(html) if html else escaped(body)
    return _adf.markdown(body)


def _name(value: Row | None) -> str | None:
    return value.get("name") if value else None
