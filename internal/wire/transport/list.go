package transport

import (
	"errors"
	"strconv"
	"strings"
)

// SplitURLs returns the URLs of a list that is separated by commas. It refuses a
// comma that may belong to a password or a query, part of which would be taken
// for a host. Its errors never repeat a URL.
func SplitURLs(list string) (urls []string, err error) {
	previous := ""
	for url := range strings.SplitSeq(list, ",") {
		url = strings.TrimSpace(url)
		mayContinue := strings.Contains(previous, "?") || (previous != "" && !strings.Contains(previous, "@") && strings.Contains(url, "@"))
		if mayContinue && !strings.Contains(url, "://") {
			return nil, errors.New("a comma separates URLs; write one in a password or a query as %2C, or start the next URL with http://")
		}
		if _, err := strconv.Atoi(url); err == nil {
			return nil, errors.New("a number is not a URL; write host:port, and give a bootstrap port with --bootstrap-port")
		}
		urls, previous = append(urls, url), url
	}
	return urls, nil
}
