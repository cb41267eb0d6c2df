package realtest

import "testing"

// ShadowTokens starts a proxy before a worker, and returns the size in tokens of
// its shadow caches for all that worker's ranks.
func ShadowTokens(t testing.TB, workerURL string) float64 {
	const address = "127.0.0.1:9300"
	proxy := Start(t, Shell("exec turnload proxy --block-size 1 --listen "+address+" --worker "+workerURL), "http://"+address+"/health")
	defer proxy.Stop()
	return Counter(t, "http://"+address, "turnload_proxy_worker_shadow_blocks")
}
