#include "client/chores.h"

#include "observe/marks.h"
#include "observe/note.h"

static const int64_t note_interval_ns = 300 * NS_PER_S;

void chores_admit(struct chores *chores, uint32_t node, bool has_marks, bool is_reborn) {
    chores->unnoted |= nodeset_of(node);
    chores->with_marks |= has_marks ? nodeset_of(node) : 0;
    chores->emptied |= is_reborn ? nodeset_of(node) : 0;
    chores->without_marks |= has_marks ? 0 : nodeset_of(node);
}

static void on_finding(const redlock_finding *finding, redlock_status status, void *is_running) {
    (void)status;
    *(bool *)is_running = finding != NULL;
}

void chores_run(struct chores *chores, struct observers *observers, const struct locks *locks,
                int64_t now_ns) {
    const struct nodes *nodes = &locks->scheduler->nodes;
    const uint64_t activity = locks->stats.acquired + locks->stats.extended;
    if (!chores->takes_locks || activity == 0 || locks->scheduler->closing) {
        return;
    }
    const bool is_note_due = (chores->unnoted & nodes->usable) != 0 ||
                             (now_ns >= chores->note_ns && activity != chores->noted_activity);
    if (is_note_due && !chores->is_noting) {
        chores->is_noting = note_begin(observers, on_finding, &chores->is_noting);
        chores->unnoted = 0;
        chores->note_ns = now_ns + note_interval_ns;
        chores->noted_activity = activity;
    }
    const nodeset lacking = chores->emptied | (chores->with_marks != 0 ? chores->without_marks : 0);
    if ((lacking & nodes->usable) != 0 && locks->last_fence != 0 && !chores->is_carrying &&
        is_quorum(nodes, nodes->usable)) {
        chores->is_carrying = marks_copy_begin(observers, false, on_finding, &chores->is_carrying);
        chores->emptied &= ~nodes->usable;
        chores->without_marks &= ~nodes->usable;
    }
}
