import pytest

from connectors.pull.markdown import from_html
from connectors.sources.confluence import _storage
from connectors.sources.jira import _adf
from connectors.sources.slack import _content, _mrkdwn


def node(type, *content, **attrs):
    return {"type": type, "attrs": attrs, "content": [text(c) if isinstance(c, str) else c for c in content]}


def text(words, *marks):
    return {"type": "text", "text": words, "marks": list(marks)}


def item(*content):
    return node("listItem", *content)


@pytest.mark.parametrize(
    ("block", "markdown"),
    [
        (node("heading", "Title", level=2), "## Title"),
        (
            node("paragraph", text("bold ", node("strong")), text("x", node("link", href="http://a/(b)"))),
            "**bold** [x](http://a/%28b%29)",
        ),
        (node("paragraph", "<b>2*3</b> snake_case"), r"\<b>2\*3\</b> snake_case"),
        (
            node("paragraph", node("mention", id="7"), " ", node("date", timestamp="1767225600000")),
            "@7 2026-01-01",
        ),
        (node("codeBlock", "a\n```\n  b", language="py"), "````py\na\n```\n  b\n````"),
        (
            node("orderedList", item(node("paragraph", "a"), node("bulletList", item("b"))), order=3),
            "3. a\n\n   - b",
        ),
        (node("taskList", node("taskItem", "done", state="DONE")), "- [x] done"),
        (node("table", *[node("tableRow", node("tableCell", "a|b"))] * 2), "| a\\|b |\n| --- |\n| a\\|b |"),
        (node("fromTheFuture", node("paragraph", "a"), node("paragraph", "b")), "a\n\nb"),
    ],
)
def test_adf(block, markdown):
    assert _adf.markdown(node("doc", block)) == markdown


def test_adf_of_any_depth_keeps_its_text():
    deep = node("paragraph", "bottom")
    for _ in range(5000):
        deep = node("layoutColumn", deep)
    assert _adf.markdown(deep) == "bottom"


@pytest.mark.parametrize(
    ("mrkdwn", "markdown"),
    [
        ("<@U1> in <#C1|eng>, <!here> <@U2>", "@Writer in #eng, @here @U2"),
        ("*see <https://a/?b=1&amp;c|the page>* ~no~", "**see [the page](https://a/?b=1&c)** ~~no~~"),
        ("&lt;@U1&gt; &amp;lt; 2*3", r"\<@U1> \&lt; 2\*3"),
        ("&gt; said `a &lt; *b*`", "> said `a < *b*`"),
        ("run ```x\n*y*```", "run \n```\nx\n*y*\n```\n"),
    ],
)
def test_mrkdwn(mrkdwn, markdown):
    assert _mrkdwn.markdown(mrkdwn, {"U1": "Writer"}) == markdown


def test_a_bots_words_are_found_in_its_blocks_and_attachments():
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": "deployed"}}]
    cards = [{"fallback": "by the pipeline"}, {"from_url": "https://a", "text": "a preview"}]
    assert (
        _content.text_of({"text": "", "blocks": blocks, "attachments": cards})
        == "deployed\n\nby the pipeline"
    )


def test_storage_tasks_people_and_images():
    storage = (
        "<ac:task-list><ac:task><ac:task-id>1</ac:task-id><ac:task-status>complete</ac:task-status><ac:task-body>"
        'ask <ac:link><ri:user ri:account-id="7"/></ac:link></ac:task-body></ac:task></ac:task-list>'
        '<p><ac:image><ri:attachment ri:filename="plan.png"/></ac:image> by <time datetime="2026-01-01"/></p>'
    )
    assert _storage.markdown(storage) == "- ☑ ask @7\n\nplan.png by 2026-01-01"


def test_rendered_wiki_markup():
    assert (
        from_html('<h1>A</h1><pre class="code-java">if (a &lt; b) *x*</pre>')
        == "# A\n\n```\nif (a < b) *x*\n```"
    )
