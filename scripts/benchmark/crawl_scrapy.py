"""The crawl job's default extraction in Scrapy, tuned for speed. Arguments: OUTPUT.jsonl SEED…"""

import sys
from urllib.parse import urljoin

import scrapy
from lxml import etree
from scrapy.crawler import AsyncCrawlerProcess

SETTINGS = {
    "CONCURRENT_REQUESTS": 64,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 4,
    "DOWNLOAD_DELAY": 0,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "ROBOTSTXT_OBEY": True,
    "COOKIES_ENABLED": False,
    "REFERER_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    "METAREFRESH_ENABLED": False,
    "HTTPERROR_ALLOW_ALL": True,
    "MEMUSAGE_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "LOG_LEVEL": "ERROR",
}
HREFS = etree.XPath("(//a | //area)[not(contains(@rel, 'nofollow'))]/@href", smart_strings=False)
HIDDEN = etree.XPath("//body//*[@hidden]")
TEXT = etree.XPath("string(//body)", smart_strings=False)
UNSEEN = frozenset({"script", "style", "template", "noscript", "iframe", "noembed", "noframes"})
# Elements that part the words around them. All others, such as `b` and `wbr`, may stand within a word.
BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "br", "button", "caption", "center", "dd", "details", "dialog",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6",
    "header", "hgroup", "hr", "img", "input", "legend", "li", "main", "menu", "nav", "ol", "option", "p", "pre",
    "rt", "section", "select", "summary", "svg", "table", "td", "textarea", "th", "tr", "ul",
})  # fmt: skip


class Pages(scrapy.Spider):
    name = "pages"

    def __init__(self, seeds):
        super().__init__()
        self.start_urls = seeds
        self.origins = tuple("/".join(seed.split("/")[:3]) + "/" for seed in seeds)
        # A set and bare lxml cost far less than Scrapy's duplicate filter and link extractor.
        self.seen = set(seeds)

    def parse(self, response):
        row = {"url": response.url, "status": response.status, "title": None, "text": None, "links": []}
        if response.status == 200 and isinstance(response, scrapy.http.HtmlResponse):
            root = response.selector.root
            urls = (urljoin(response.url, href.strip()).partition("#")[0] for href in HREFS(root) if href)
            row["links"] = [url for url in dict.fromkeys(urls) if url.startswith(("http://", "https://"))]
            etree.strip_elements(root, *UNSEEN, with_tail=False)
            for element in HIDDEN(root) if b"hidden" in response.body else ():
                element.clear(keep_tail=True)
            for element in root.iter(*BLOCKS):
                element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"
            row["title"] = " ".join(root.findtext(".//title", "").split())
            row["text"] = " ".join(TEXT(root).split())
        yield row
        for url in row["links"]:
            if url not in self.seen and url.startswith(self.origins):
                self.seen.add(url)
                yield scrapy.Request(url, dont_filter=True)


if __name__ == "__main__":
    process = AsyncCrawlerProcess(
        SETTINGS | {"FEEDS": {sys.argv[1]: {"format": "jsonlines", "overwrite": True}}}
    )
    process.crawl(Pages, seeds=sys.argv[2:])
    process.start()
