package route

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/schema"
)

// ConsistentHash is vllm-router's hash ring. Given the same URLs, it sends a key to the same worker.
const ConsistentHash PolicyName = "consistent_hash"

// pointsPerWorker is fixed in vllm-router.
const pointsPerWorker = 160

type consistentHash struct {
	vllmRouterPolicy
	workers []*worker // that the ring was made for
	ring    []ringPoint
}

type ringPoint struct {
	hash     uint64
	position int
}

func newConsistentHash(o *options) policy {
	return &consistentHash{vllmRouterPolicy: vllmRouterPolicy{ConsistentHash, o.role}}
}

// ReadsHashKey reports whether a policy reads Request.HashKey, which may take a search of the body to find.
func (r *Router) ReadsHashKey() bool {
	return r.pools[Colocated].name == ConsistentHash || r.pools[Prefill].name == ConsistentHash || r.pools[Decode].name == ConsistentHash
}

// choose passes over the points of workers that are down, which is the same as a ring without them.
func (p *consistentHash) choose(q query) choice {
	if !slices.Equal(p.workers, q.workers) {
		p.makeRing(q.workers)
	}
	key := q.HashKey
	if key == "" {
		key = SessionKey(q.Session)
	}
	next, _ := slices.BinarySearchFunc(p.ring, ringHash([]byte(key)), func(point ringPoint, hash uint64) int { return cmp.Compare(point.hash, hash) })
	for q.candidates[p.ring[next%len(p.ring)].position].Down {
		next++
	}
	return choice{worker: p.ring[next%len(p.ring)].position, decision: schema.Decision(ConsistentHash)}
}

func (p *consistentHash) makeRing(workers []*worker) {
	p.workers, p.ring = slices.Clone(workers), p.ring[:0]
	for position, w := range workers {
		name := []byte(cmp.Or(w.server.RingName, w.URL))
		if w.Rank != nil {
			name = strconv.AppendInt(append(name, '@'), int64(*w.Rank), 10)
		}
		name = append(name, ':')
		for number := range int64(pointsPerWorker) {
			p.ring = append(p.ring, ringPoint{ringHash(strconv.AppendInt(name, number, 10)), position})
		}
	}
	// The hash has only 23 bits, so points do coincide. The later worker takes such a point.
	slices.SortFunc(p.ring, func(a, b ringPoint) int { return cmp.Or(cmp.Compare(a.hash, b.hash), b.position-a.position) })
}
