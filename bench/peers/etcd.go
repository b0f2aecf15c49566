// Runs cycles on the mutex of etcd's own client, and prints what redlock-bench --json would.
//
// usage: etcd-peer IN_FLIGHT MILLISECONDS PORT...
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

const ttlSeconds = 10

var (
	ctx                 = context.Background()
	cycles              atomic.Int64
	measuring, stopping atomic.Bool
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func cpuUs() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1000
}

// A follower would have to forward every write.
func connectToLeader(ports []string) *clientv3.Client {
	for _, port := range ports {
		address := "127.0.0.1:" + port
		client := must(clientv3.New(clientv3.Config{Endpoints: []string{address}}))
		if status := must(client.Status(ctx, address)); status.Leader == status.Header.MemberId {
			return client
		}
		client.Close()
	}
	log.Fatal("no member is the leader")
	return nil
}

// Returns how long each measured acquire took.
func cycle(mutex *concurrency.Mutex) (samples []time.Duration) {
	for !stopping.Load() {
		asked := time.Now()
		check(mutex.Lock(ctx))
		if measuring.Load() {
			samples = append(samples, time.Since(asked))
		}
		check(mutex.Unlock(ctx))
		cycles.Add(1)
	}
	return samples
}

func measure(duration time.Duration) map[string]float64 {
	time.Sleep(duration / 4)
	log.Print("measuring")
	measuring.Store(true)
	start, startCPU, before := time.Now(), cpuUs(), cycles.Load()
	time.Sleep(duration)
	count, elapsed, cpu := float64(cycles.Load()-before), time.Since(start), cpuUs()-startCPU
	measuring.Store(false)
	log.Print("measured")
	if count == 0 {
		log.Fatal("no cycle was completed")
	}
	return map[string]float64{"cycles": count, "cycles_per_s": count / elapsed.Seconds(), "cpu_us_per_cycle": cpu / count}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatalf("usage: %s IN_FLIGHT MILLISECONDS PORT...", os.Args[0])
	}
	// The heap is so small that the default would collect all the time.
	debug.SetGCPercent(800)
	inFlight, duration := must(strconv.Atoi(os.Args[1])), must(time.ParseDuration(os.Args[2]+"ms"))
	client := connectToLeader(os.Args[3:])
	// One lease serves every lock, so that a cycle is two writes and no more.
	session := must(concurrency.NewSession(client, concurrency.WithTTL(ttlSeconds)))
	samples := make([][]time.Duration, inFlight)
	var slots sync.WaitGroup
	for slot := range samples {
		slots.Add(1)
		go func(slot int) {
			defer slots.Done()
			samples[slot] = cycle(concurrency.NewMutex(session, fmt.Sprintf("bench:%d:%d", os.Getpid(), slot)))
		}(slot)
	}
	workload, figures := "throughput", measure(duration)
	stopping.Store(true)
	slots.Wait()
	if left := must(client.Get(ctx, "bench:", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count; left > 0 {
		log.Fatalf("%d keys are left", left)
	}
	check(session.Close())
	if inFlight == 1 {
		workload = "latency"
		times := samples[0]
		sort.Slice(times, func(a, b int) bool { return times[a] < times[b] })
		for _, percent := range []int{50, 99} {
			figures[fmt.Sprintf("acquire_p%d_us", percent)] = times[(len(times)-1)*percent/100].Seconds() * 1e6
		}
	}
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{workload: figures}))
}
