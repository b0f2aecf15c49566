"""Real Sentinel groups and clusters, and a network of two sites that can be cut."""

import json
import os
import select
import socket
import subprocess
import sys
import time

import redis
from support import BUILD, HERE, Command, Node, Site, reserve_port, wait_for

FULL = os.environ.get("FULL") == "1"
BUS_OFFSET = 10000
# The hash slots of clients with no prefix.
SLOTS = (1382, 6843, 12305)
FAST_SYNC = ["--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"]


def ask(node, *words):
    """The reply as it comes, with none of the client's parsing."""
    connection = node.connection_pool.get_connection("")
    try:
        connection.send_command(*words)
        return connection.read_response()
    finally:
        node.connection_pool.release(connection)


def is_primary(node):
    try:
        return ask(node, "ROLE")[0] == b"master"
    except redis.ConnectionError:
        # Sentinel closes the connections of a server whose role it changes.
        node.connection_pool.disconnect()
        return ask(node, "ROLE")[0] == b"master"


def await_sync(replica):
    wait_for(lambda: replica.info("replication").get("master_link_status") == "up")


def state_of(sentinel, name="g"):
    words = [word.decode() for word in ask(sentinel, "SENTINEL", "MASTER", name)]
    return dict(zip(words[::2], words[1::2]))


def with_tls(port):
    """The options of a server that takes only TLS, with the files of tests/support/certificates."""
    return ["--port", 0, "--tls-port", port, "--tls-cert-file", "by-ip.crt", "--tls-key-file", "key",
            "--tls-ca-cert-file", "ca.crt", "--tls-auth-clients", "no"]


class Group:
    """A primary, its replica and three sentinels. `sites` says where each of those runs. All get `options`, and the
    sentinels remember `gone` others that are gone for good."""

    def __init__(self, test, name="g", sites=(HERE,) * 5, options=(), sentinel_password=None, down_after_ms=2000, gone=0):
        self.primary = Node(test, *FAST_SYNC, *options, site=sites[0])
        self.replica = Node(test, *FAST_SYNC, *options, "--replicaof", sites[0].host, self.primary.port, site=sites[1])
        await_sync(self.replica)
        known = [(site, reserve_port(test)) for site in (*sites[2:], *[HERE] * gone)]
        self.name, self.sentinels = name, []
        for site, port in known[:len(sites) - 2]:
            lines = [f"myid {port:040}", f"monitor {name} {sites[0].host} {self.primary.port} 2",
                     f"down-after-milliseconds {name} {down_after_ms}", f"failover-timeout {name} 3000"]
            lines += [f"known-sentinel {name} {there.host} {other} {other:040}" for there, other in known if other != port]
            text = "".join(f"sentinel {line}\n" for line in lines)
            self.sentinels.append(Node(test, *options, site=site, port=port, sentinel=text, password=sentinel_password))
        for sentinel in self.sentinels:
            wait_for(lambda: any(b"ok" in replica for replica in ask(sentinel, "SENTINEL", "REPLICAS", name)))
        self.url = f"redis+sentinel://{','.join(sentinel.address for sentinel in self.sentinels)}/{name}"

    def fail_over(self):
        """Returns once it has begun. A sentinel refuses until it has heard from the replica."""
        def has_begun():
            try:
                return ask(self.sentinels[0], "SENTINEL", "FAILOVER", self.name)
            except redis.ResponseError:
                return False

        wait_for(has_begun)

    def await_naming(self, primary):
        for sentinel in self.sentinels:
            wait_for(lambda: state_of(sentinel, self.name)["port"] == str(primary.port))


def even_shares(count):
    return [f"{shard * 16384 // count}-{(shard + 1) * 16384 // count - 1}" for shard in range(count)]


class Cluster:
    """A primary for each of `shares`, which are ranges of hash slots. Any further sites get replicas."""

    def __init__(self, test, sites=(HERE,) * 6, options=lambda port: (), timeout_ms=3000, shares=even_shares(3)):
        self.settings = ["--cluster-enabled", "yes", "--cluster-node-timeout", timeout_ms, *FAST_SYNC]
        ports = [self.reserve_ports(test) for _ in sites]
        self.nodes = []
        for site, port in zip(sites, ports):
            with (test.directory / f"{port}.nodes").open("w") as table:
                for place, (there, other) in enumerate(zip(sites, ports)):
                    shard = place % len(shares)
                    role, slots = ("master -", f" {shares[shard]}") if place == shard else (f"slave {ports[shard]:040}", "")
                    print(f"{other:040} {there.host}:{other}@{other + BUS_OFFSET} {'myself,' * (other == port)}{role} 0 0 {shard + 1} connected{slots}", file=table)
                print(f"vars currentEpoch {len(shares)} lastVoteEpoch 0", file=table)
            self.nodes.append(self.start_node(test, port, *options(port), site=site))
        self.primaries, self.replicas = self.nodes[:len(shares)], self.nodes[len(shares):]
        for node in self.nodes:
            wait_for(lambda: b"cluster_state:ok" in ask(node, "CLUSTER", "INFO"))
        for replica in self.replicas:
            await_sync(replica)
        self.url = f"redis+cluster://{','.join(node.address for node in self.primaries[:3])}"

    def start_node(self, test, port, *options, site=HERE):
        return Node(test, *self.settings, "--cluster-config-file", f"{port}.nodes", *options, site=site, port=port)

    @staticmethod
    def reserve_ports(test):
        """Redis 6 cannot be told which port its cluster bus takes."""
        while True:
            port, bus = reserve_port(test), socket.socket()
            test.addCleanup(bus.close)
            try:
                bus.bind(("127.0.0.1", port + BUS_OFFSET))
                bus.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                return port
            except (OSError, OverflowError):
                pass

    def move(self, slot, source, target, pause=lambda: None):
        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", f"{source.port:040}")
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", f"{target.port:040}")
        while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
            ask(source, "MIGRATE", target.site.host, target.port, keys[0], 0, 30000)
            pause()
        for node in (target, source):
            ask(node, "CLUSTER", "SETSLOT", slot, "NODE", f"{target.port:040}")


class Setups(Command):
    """With default settings."""

    NODES = 0
    REDLOCK = [os.environ.get("COMMAND", BUILD / "cli/redlock")]

    def begin(self, setup, *options):
        self.environment["REDLOCK_NODES"] = setup.url
        self.redlock("init", "--timeout", "30s", *options)
        return setup

    def take(self, *words, status=0):
        """A new client tries once. Returns what it says."""
        return self.redlock("run", "-n", "--timeout", "30s", *words, "k", "--", "true", status=status)[1]

    def await_extensions(self, server, count):
        """Each moves the end of the lock k on that server."""
        def end_ms():
            return sum(time.monotonic() * 1000 + server.pttl(key) for key in server.keys("k") + server.keys("*}k"))

        for _ in range(count):
            before_ms = wait_for(end_ms)
            wait_for(lambda: end_ms() > before_ms + 1000)

    def contend(self, *words, site=HERE):
        """Its job prints its fence, and ends when it gets a line."""
        job = "echo $REDLOCK_FENCE; read line"
        return self.start([*site.prefix, *self.REDLOCK, "run", "--fence", *words, "k", "--", "sh", "-c", job])

    def hold_beside_a_rival(self, holder_site=HERE):
        holder = self.contend(site=holder_site)
        fence = int(holder.stdout.readline())
        rival = self.contend()
        self.await_line(rival, "waiting")
        return holder, fence, rival

    def await_votes(self, *primaries):
        """Until all nodes vote, with those servers among them. Any lease from before has ended by then."""
        def all_vote():
            process = self.start([*self.REDLOCK, "doctor", "--json"])
            nodes = json.loads(process.communicate()[0])["nodes"]
            if all(node["votes"] for node in nodes) and {node.get("primary") for node in nodes} >= {node.address for node in primaries}:
                return True
            time.sleep(0.5)
            return False

        wait_for(all_vote)

    def assert_kept(self, holder, fence, rival, stdin="\n"):
        if select.select([rival.stdout], [], [], 0)[0]:
            self.fail(f"the rival got in or ended\nholder: {holder.communicate(stdin)}\nrival: {rival.communicate(stdin)}")
        self.assertIsNone(holder.poll())
        self.finish(holder, stdin=stdin)
        self.assertGreater(int(rival.stdout.readline()), fence)

    def assert_replaced(self, holder, fence, rival):
        self.assertGreater(int(rival.stdout.readline()), fence)
        self.assertEqual(holder.poll(), 70)

    def try_everything(self, server, *options):
        """Each action and each kind, with a name that looks like a hash tag."""
        def redlock(*words, status=0):
            return self.redlock(words[0], "--timeout", "30s", *options, *words[1:], status=status)[0]

        name, both = "}{a}{", ["--timeout", "30s", *options]
        watcher = self.start([*self.REDLOCK, "watch", "--json", *both, name])
        self.assertEqual(json.loads(watcher.stdout.readline())["verdict"], "free")
        for kind in (["--fence"], ["--shared"], ["--slots", "3", "--permits", "2"], ["{b}"]):
            holder = self.hold(*both, *kind, name)
            listed = [lock["name"] for lock in json.loads(redlock("list", "--json"))["locks"]]
            self.assertIn(name, [each.split("#")[0] for each in listed])
            rival = kind if "--slots" in kind else []
            redlock("run", "-n", *rival, name, "--", "true", status=75)
            waiter = self.start([*self.REDLOCK, "run", *both, *rival, name, "--", "true"])
            self.await_line(waiter, "waiting")
            self.finish(holder, stdin="\n")
            self.finish(waiter)
        redlock("acquire", "--ttl", "10m", "--owner", "us", "--save", "receipt", name)
        while json.loads(watcher.stdout.readline()).get("owner") != "us":
            pass
        redlock("extend", "receipt")
        self.assertIn('"us"', redlock("status", name))
        redlock("break", "--force", name)
        redlock("release", "receipt", status=70)
        redlock("copy-marks")
        endless = server.keys("*redlock:fences")[0].split(b"redlock:")[0] + b"x{y}"
        server.set(endless, "left by another library")
        self.assertIn("x{y}", redlock("sweep", "--expire", "1h", "x*"))
        self.assertGreater(server.pttl(endless), 0)

    def two_sites(self):
        """Returns the sites, and a function that cuts them apart. The test runs anew in namespaces of its own, and
        then this returns nothing."""
        if "IN_NAMESPACE" not in os.environ:
            if subprocess.call(["unshare", "--map-root-user", "--net", "true"]) != 0:
                self.skipTest("this machine gives no network namespaces")
            command = ["unshare", "--map-root-user", "--net", sys.executable, "-B", sys.argv[0], self.id().removeprefix("__main__.")]
            self.assertEqual(subprocess.call(command, env=os.environ | {"IN_NAMESPACE": "1", "PATH": os.environ["PATH"] + ":/usr/sbin"}), 0)
            return None
        keeper = self.start(["unshare", "--net", "sh", "-c", "echo; read line"])
        keeper.stdout.readline()
        near, far = Site("10.0.0.1"), Site("10.0.0.2", ("nsenter", "--target", keeper.pid, "--net"))
        self.call("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", keeper.pid)
        for site in (near, far):
            self.call(*site.prefix, "sh", "-c", f"ip link set lo up && ip address add {site.host}/24 dev wire && ip link set wire up")
        return near, far, lambda: self.call(*far.prefix, "ip", "link", "set", "wire", "down")
