import pytest

from tests.jobs.crawl.conftest import HTML, by_path, crawl, wire


@pytest.mark.parametrize(
    ("label", "codec", "title"),
    [
        ("gb2312", "gb18030", "朱镕基𠀀"),
        ("shift_jis", "cp932", "①髙橋"),
        ("euc-kr", "cp949", "똠"),
        ("windows-874", "cp874", "ไทย"),
        ("latin1", "cp1252", "€"),
        ("latin1", "utf-16", "€"),
    ],
)
def test_charsets_mean_what_they_do_in_a_browser(serve, label, codec, title):
    html = f'<title>{title}</title><a href="meta"></a>'
    meta = f'<!-- <meta charset=koi8-r> --><meta charset="{label}">{html}'
    header = {"Content-Type": f"text/html; charset={label}"}
    site = serve({"/": (200, header, html.encode(codec)), "/meta": (200, HTML, meta.encode(codec))})
    assert by_path(crawl(site.url), "title") == {"/": title, "/meta": title}


def test_text_is_what_a_reader_sees(serve):
    html = (
        "<b>H</b>ello un<wbr>likely<p hidden>no<script>no</script></p><iframe><b>no</b></iframe><p>a</p>b<td>"
    )
    assert by_path(crawl(serve({"/": html}).url), "text") == {"/": "Hello unlikely a b"}


def test_selectors_take_visible_text_and_leave_the_document_whole(serve):
    site = serve({"/": "<h1>Oar<br>Shop<script>let a</script></h1><p>more"})
    result = crawl(site.url, wire("Extractor", "Selectors(first={'name': 'h1', 'code': 'script'})"))
    assert result.to_polars().select("name", "code").rows() == [("Oar Shop", "let a")]
