package folder

import "github.com/turnload/turnload/internal/client/scrape"

// A ScrapeRow is one line of ScrapesFile: a scrape, as the scraper reports it.
type ScrapeRow = scrape.Row
