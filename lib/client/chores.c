#include "client/chores.h"

#include "observe/marks.h"
#include "observe/note.h"

static const int64_t note_interval_ns = 300 * NS_PER_S;

void chores_admit(struct chores *chores, uint32_t node, bool has_marks, bool is_reborn) {
    chores->unnoted |= nodeset_of(node);
    chores->carried_among = 0;
    chores->with_marks |= has_marks ? nodeset_of(node) : 0;
    chores->emptied |= is_reborn ? nodeset_of(node) : 0;
    chores->without_marks |= has_marks ? 0 : nodeset_of(node);
}

static void on_noted(const redlock_finding *finding, redlock_status status, void *chores) {
    (void)status;
    ((struct chores *)chores)->is_noting = finding != NULL;
}

static void on_carried(const redlock_finding *finding, redlock_status status, void *data) {
    struct chores *chores = data;
    chores->is_carrying = finding != NULL;
    if (finding == NULL && status == REDLOCK_OK && chores->carried_among != 0) {
        chores->emptied = chores->without_marks = 0;
    }
}

/* A copy that has missed a node is made again when the nodes change. Each is also made once more
 * when the attempts that were in flight have ended: they may count a vote from before the loss. */
static void carry_marks(struct chores *chores, struct observers *observers, int64_t now_ns) {
    const struct scheduler *scheduler = observers->scheduler;
    const nodeset usable = scheduler->nodes.usable;
    const nodeset lacking = chores->emptied | (chores->with_marks != 0 ? chores->without_marks : 0);
    const bool is_new = (lacking & usable) != 0 && (usable & ~chores->carried_among) != 0;
    if ((is_new || (chores->carry_ns != 0 && now_ns >= chores->carry_ns)) && !chores->is_carrying &&
        is_quorum(&scheduler->nodes, usable)) {
        chores->is_carrying = marks_copy_begin(observers, false, on_carried, chores);
        chores->carried_among = usable;
        chores->carry_ns = is_new ? now_ns + 2 * scheduler->timeout_ns : 0;
    }
}

void chores_run(struct chores *chores, struct observers *observers, const struct locks *locks,
                int64_t now_ns) {
    const uint64_t activity = locks->stats.acquired + locks->stats.extended;
    if (activity == 0 || locks->scheduler->closing) {
        return;
    }
    const bool is_note_due = (chores->unnoted & locks->scheduler->nodes.usable) != 0 ||
                             (now_ns >= chores->note_ns && activity != chores->noted_activity);
    if (is_note_due && !chores->is_noting && !chores->leaves_no_note) {
        chores->is_noting = note_begin(observers, on_noted, chores);
        chores->unnoted = 0;
        chores->note_ns = now_ns + note_interval_ns;
        chores->noted_activity = activity;
    }
    if (locks->last_fence != 0) {
        carry_marks(chores, observers, now_ns);
    }
}
