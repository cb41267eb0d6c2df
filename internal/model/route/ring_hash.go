package route

import "encoding/binary"

// ringHash is where vllm-router puts a key on its ring: the MurmurHash64A of the key's furc hash.
func ringHash(key []byte) uint64 {
	return murmur64A(binary.LittleEndian.AppendUint32(make([]byte, 0, 4), furc(key)))
}

// furc is mcrouter's consistent hash into 2^23 - 1 buckets. It reads bits from a chain of hashes
// of the key: first how many binary digits the bucket has, and then those digits, each 23 bits on.
func furc(key []byte) uint32 {
	const mostDigits, stride, tries = 23, 23, 32
	chain := append(make([]uint64, 0, 16), murmur64A(key))
	bit := func(index int) uint32 {
		for len(chain) <= index/64 {
			chain = append(chain, murmur64A(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), chain[len(chain)-1])))
		}
		return uint32(chain[index/64] >> (index % 64) & 1)
	}
	digits, index := mostDigits, mostDigits
	for range tries {
		for bit(index) == 0 {
			if digits == 0 {
				return 0
			}
			digits--
			index = digits
		}
		bucket := uint32(1)
		index += stride
		for range digits - 1 {
			bucket, index = bucket<<1|bit(index), index+stride
		}
		if bucket != 1<<mostDigits-1 {
			return bucket
		}
	}
	return 0
}

// murmur64A is Austin Appleby's hash, with mcrouter's seed.
func murmur64A(data []byte) uint64 {
	const seed, factor = 4193360111, 0xc6a4a7935bd1e995
	mix := func(x uint64) uint64 { return (x ^ x>>47) * factor }
	hash := seed ^ uint64(len(data))*factor
	for ; len(data) >= 8; data = data[8:] {
		hash = (hash ^ mix(binary.LittleEndian.Uint64(data)*factor)) * factor
	}
	if len(data) > 0 {
		var last [8]byte
		copy(last[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(last[:])) * factor
	}
	hash = mix(hash)
	return hash ^ hash>>47
}
