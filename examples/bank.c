/* Transfers between random accounts. Start several on one file: the total stays the same, even if a
 * process is paused until its lock has passed on. Each prints "done" or "refused" for a transfer,
 * and the total when its input ends.
 *
 * usage: bank NODES FILE
 */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <redlock/blocking.h>

enum { ACCOUNTS = 8, VERSIONS_MAX = 1 << 20 };

/* ---- The store. It stands for a database: each update is one atomic step. */

struct books {
    int64_t balances[ACCOUNTS]; /* they start at 0, and so add up to that */
    uint64_t fences[ACCOUNTS];
};

/* A change is a new version, so a process that is paused halfway through one blocks nobody. */
static struct store {
    _Atomic uint32_t current;
    _Atomic uint32_t used;
    struct books versions[VERSIONS_MAX];
} * store;

/* Stores the fence, and the new balances unless those are NULL. It refuses if either account has
 * seen a higher fence, and otherwise leaves the books in `*books`. */
static bool store_update(const uint32_t accounts[2], uint64_t fence, const int64_t *balances,
                         struct books *books) {
    const uint32_t fresh = ++store->used;
    for (uint32_t current = store->current; fresh < VERSIONS_MAX;) {
        *books = store->versions[current];
        for (size_t i = 0; i < 2; i++) {
            if (books->fences[accounts[i]] > fence) {
                return false;
            }
            books->fences[accounts[i]] = fence;
            books->balances[accounts[i]] =
                balances != NULL ? balances[i] : books->balances[accounts[i]];
        }
        store->versions[fresh] = *books;
        if (atomic_compare_exchange_strong(&store->current, &current, fresh)) {
            return true;
        }
    }
    return false;
}

static bool store_open(const char *path) {
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    store = mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return store != MAP_FAILED && ftruncate(fd, sizeof *store) == 0;
}

/* ---- The bank. */

/* The read stores the fence too, so that no earlier holder's write can land before ours. */
static bool move_money(const uint32_t accounts[2], uint64_t fence, int64_t amount) {
    struct books books;
    if (!store_update(accounts, fence, NULL, &books)) {
        return false;
    }
    const int64_t balances[] = {books.balances[accounts[0]] - amount,
                                books.balances[accounts[1]] + amount};
    usleep(2000); /* the work */
    return store_update(accounts, fence, balances, &books);
}

static void transfer(redlock_blocking *client) {
    const uint32_t from = (uint32_t)random() % ACCOUNTS;
    const uint32_t accounts[] = {from, (from + 1 + (uint32_t)random() % (ACCOUNTS - 1)) % ACCOUNTS};
    char names[2][32];
    for (size_t i = 0; i < 2; i++) {
        (void)snprintf(names[i], sizeof names[i], "account:%" PRIu32, accounts[i]);
    }
    redlock_blocking_lock *lock = NULL;
    const redlock_options *options = REDLOCK_OPTIONS(.ttl_ms = 500, .wait_ms = 1000, .fence = true);
    if (redlock_blocking_acquire_all(client, (const char *[]){names[0], names[1]}, 2, options,
                                     &lock, NULL) == REDLOCK_OK) {
        puts(move_money(accounts, redlock_blocking_fence(lock), random() % 100) ? "done"
                                                                                : "refused");
        redlock_blocking_release(lock, NULL);
    }
}

int main(int argc, char **argv) {
    redlock_blocking *client = NULL;
    redlock_error error = {"usage: bank NODES FILE"};
    if (argc != 3 || !store_open(argv[2]) ||
        redlock_blocking_open(REDLOCK_CLIENT_OPTIONS(.nodes = argv[1]), &client, &error) !=
            REDLOCK_OK) {
        puts(error.message);
        return 1;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    srandom((unsigned)getpid());
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        transfer(client);
    }
    redlock_blocking_free(client);

    const struct books *books = &store->versions[store->current];
    int64_t total = 0;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        total += books->balances[i];
    }
    printf("the total is %" PRId64 "\n", total);
    return total == 0 ? 0 : 1;
}
