#include "client/referees.h"

#include <assert.h>

#include "quorum/round.h"

enum { REFEREES_MAX = SEEDS_MAX + PRIMARIES_MAX };

struct referee *referees_add(struct referees *referees, const struct place *place) {
    FOR_EACH_REFEREE(referee, referees) {
        if (referee->state == REFEREE_NONE) {
            *referee = (struct referee){.state = REFEREE_DOWN,
                                        .address = {.place = *place, .tls = referees->tls},
                                        .mentioned_ns = LONG_AGO,
                                        .reported_ns = LONG_AGO};
            struct text label = TEXT_IN(referee->address.label);
            place_add(&label, place);
            return referee;
        }
    }
    return NULL;
}

static bool answers(const struct referee *referee) {
    return referee->state == REFEREE_OPEN && referee->has_answered;
}

void referees_mention(struct referees *referees, const struct server *named, int64_t now_ns) {
    struct referee *found = NULL;
    FOR_EACH_REFEREE(referee, referees) {
        const bool is_there =
            referee->state != REFEREE_NONE && place_is(&referee->address.place, &named->place);
        if (is_there || (answers(referee) && named->id != 0 && referee->id == named->id)) {
            found = referee;
            referee->mentioned_ns = now_ns;
            referee->id = referee->report.id != 0 ? referee->report.id : named->id;
        }
    }
    found = found != NULL ? found : referees_add(referees, &named->place);
    if (found != NULL && found->mentioned_ns != now_ns) {
        found->id = named->id;
        found->mentioned_ns = now_ns;
    }
}

bool referees_has_earlier_alias(const struct referees *referees, const struct referee *referee) {
    for (const struct referee *other = referees->at; other < referee && referee->id != 0; other++) {
        if (other->id == referee->id && answers(other)) {
            return true;
        }
    }
    return false;
}

static bool is_fresh(const struct referee *referee, int64_t now_ns) {
    return referee->state != REFEREE_NONE && now_ns - referee->reported_ns < SUCCESSION_NS;
}

/* ---- Ours or a stranger */

static void judge_stranger(const struct referees *referees, struct referee *referee) {
    referee->is_stranger =
        referees->sample_ns == LONG_AGO ||
        !reports_are_related(referees->setup, &referee->report, &referees->sample);
}

void referees_take_report(struct referees *referees, struct referee *referee,
                          const struct report *report) {
    referee->report = *report;
    referee->reported_ns = referee->asked_ns;
    judge_stranger(referees, referee);
}

static bool are_related(const struct referees *referees, const struct referee *a,
                        const struct referee *b) {
    return a == b || reports_are_related(referees->setup, &a->report, &b->report);
}

static bool is_heard_seed(const struct referee *referee, int64_t now_ns) {
    return referee->is_seed && is_fresh(referee, now_ns) && referee->report.referees > 0;
}

static uint32_t count_related_seeds(const struct referees *referees, const struct referee *seed,
                                    int64_t now_ns) {
    uint32_t count = 0;
    FOR_EACH_REFEREE(other, referees) {
        count += is_heard_seed(other, now_ns) && are_related(referees, seed, other);
    }
    return count;
}

void referees_choose_sample(struct referees *referees, bool may_settle_for_less, int64_t now_ns) {
    const struct referee *best = NULL;
    const struct referee *rival = NULL;
    uint32_t best_count = 0;
    uint32_t seeds = 0;
    FOR_EACH_REFEREE(seed, referees) {
        seeds += seed->is_seed;
        const uint32_t count =
            is_heard_seed(seed, now_ns) ? count_related_seeds(referees, seed, now_ns) : 0;
        if (count > best_count) {
            best = seed;
            best_count = count;
            rival = NULL;
        } else if (count == best_count && count > 0 && !are_related(referees, seed, best)) {
            rival = seed;
        }
    }
    referees->rivals[0] = rival != NULL ? best : NULL;
    referees->rivals[1] = rival;
    if (best == NULL || rival != NULL || !best->is_stranger ||
        (best_count <= seeds / 2 && !may_settle_for_less)) {
        return;
    }
    referees->sample = best->report;
    referees->sample_ns = best->reported_ns;
    FOR_EACH_REFEREE(referee, referees) {
        judge_stranger(referees, referee);
    }
}

/* ---- The primary */

/* Referees that are down count too, or a minority that is cut off would pass for all. */
static uint32_t count_referees(const struct referees *referees) {
    uint32_t listed = 0;
    uint32_t known = 0;
    FOR_EACH_REFEREE(referee, referees) {
        const bool is_ours = referee->report.referees == 0 || !referee->is_stranger;
        bool is_listed = referees->setup == SETUP_SENTINEL && referee->is_seed && is_ours &&
                         !referee->report.lacks_group;
        for (const struct referee *other = referees->at; is_listed && other < referee; other++) {
            is_listed = referee->id == 0 || other->id != referee->id;
        }
        listed += is_listed;
        known = is_ours && referee->report.referees > known ? referee->report.referees : known;
    }
    return listed > known ? listed : known;
}

/* Gathers the latest fresh report of each referee, the newest first. Returns how many there are. */
static uint32_t gather(const struct referees *referees, int64_t now_ns,
                       const struct referee *heard[REFEREES_MAX]) {
    uint32_t count = 0;
    FOR_EACH_REFEREE(referee, referees) {
        /* One that knows no other cannot be counted twice against them. */
        const bool can_count = referee->id != 0 || referee->report.referees == 1;
        if (!referee->report.has_say || !can_count || referee->is_stranger ||
            !is_fresh(referee, now_ns)) {
            continue;
        }
        uint32_t at = count++;
        for (; at > 0 && heard[at - 1]->reported_ns < referee->reported_ns; at--) {
            heard[at] = heard[at - 1];
        }
        heard[at] = referee;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool is_repeat = false;
        for (uint32_t j = 0; j < kept; j++) {
            is_repeat |= heard[i]->id != 0 && heard[j]->id == heard[i]->id;
        }
        heard[kept] = heard[i];
        kept += !is_repeat;
    }
    return kept;
}

/* Keeps those who name the primary that most do. Returns how many they are. */
static uint32_t keep_largest_party(const struct referee **heard, uint32_t count, uint32_t vote) {
    uint64_t best_id = 0;
    uint32_t best_size = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t id = heard[i]->report.primaries[vote].id;
        uint32_t size = 0;
        for (uint32_t j = i; j < count && id != 0; j++) {
            size += heard[j]->report.primaries[vote].id == id;
        }
        best_id = size > best_size ? id : best_id;
        best_size = size > best_size ? size : best_size;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count && best_id != 0; i++) {
        heard[kept] = heard[i];
        kept += heard[i]->report.primaries[vote].id == best_id;
    }
    return kept;
}

/* Referees may know one server by different addresses, and we keep to one of those. */
static void confirm(struct primary *primary, const struct referee **party, uint32_t vote) {
    assert(party[0] != NULL);
    const struct server *named = &party[0]->report.primaries[vote];
    struct text agreed_by = TEXT_IN(primary->agreed_by);
    for (uint32_t i = 0; i < primary->agreeing; i++) {
        assert(party[i] != NULL);
        const struct server *theirs = &party[i]->report.primaries[vote];
        named = place_is(&theirs->place, &primary->server.place) ? theirs : named;
        text_add(&agreed_by, "%s%s", i > 0 ? " " : "", party[i]->address.label);
    }
    primary->server = *named;
    primary->confirmed_ns = party[primary->referees / 2]->reported_ns;
    struct text label = TEXT_IN(primary->label);
    place_add(&label, &primary->server.place);
}

static void explain(const struct referees *referees, struct primary *primary) {
    if (referees->rivals[0] != NULL) {
        fault_set(&primary->fault, REDLOCK_NODE_CLUSTER,
                  "%s and %s are in different %s; list the hosts of one",
                  referees->rivals[0]->address.label, referees->rivals[1]->address.label,
                  referees->setup == SETUP_SENTINEL ? "groups of that name" : "clusters");
        return;
    }
    const struct referee *blamed = NULL;
    uint32_t misconfigured = 0;
    FOR_EACH_REFEREE(referee, referees) {
        const bool needs_operator = cause_needs_an_operator(referee->fault.cause);
        if (referee->fault.cause != REDLOCK_NODE_OK &&
            (blamed == NULL || (needs_operator && misconfigured == 0))) {
            blamed = referee;
        }
        misconfigured += needs_operator;
    }
    const bool is_misconfigured = blamed != NULL && misconfigured > 0 &&
                                  primary->agreeing + misconfigured > primary->referees / 2;
    const char *noun = referees->setup == SETUP_SENTINEL ? "sentinel" : "cluster node";
    primary->fault.cause = is_misconfigured ? blamed->fault.cause : REDLOCK_NODE_UNREACHABLE;
    struct text text = TEXT_IN(primary->fault.detail);
    if (!is_misconfigured && primary->agreeing == 0) {
        text_add(&text, "no %s names its primary%s", noun, blamed != NULL ? "; " : "");
    } else if (!is_misconfigured) {
        text_add(&text, "only %u of %u %ss agree on its primary%s", primary->agreeing,
                 primary->referees, noun, blamed != NULL ? "; " : "");
    }
    if (blamed != NULL) {
        text_add(&text, "%s %s: %s", noun, blamed->address.label, blamed->fault.detail);
        return;
    }
    FOR_EACH_REFEREE(referee, referees) {
        if (answers(referee) && referee->is_stranger && referees->sample_ns != LONG_AGO) {
            text_add(&text, "; %s is a stranger to the others", referee->address.label);
        }
    }
}

/* What a majority knows now takes the place of what those who have fallen silent knew. */
static void follow_majority(struct referees *referees, const struct referee **party, uint32_t size,
                            int64_t now_ns) {
    const struct referee *fullest = party[0];
    for (uint32_t i = 1; i < size; i++) {
        assert(party[i] != NULL);
        if (party[i]->report.acquaintance_count > fullest->report.acquaintance_count) {
            fullest = party[i];
        }
    }
    referees->sample = fullest->report;
    referees->sample_ns = fullest->reported_ns;
    referees->rivals[0] = NULL;
    FOR_EACH_REFEREE(referee, referees) {
        if (!is_fresh(referee, now_ns) && !referee->is_stranger) {
            referee->report.referees = 0;
        }
    }
}

void referees_tally(struct referees *referees, uint32_t vote, int64_t now_ns,
                    struct primary *primary) {
    const struct referee *heard[REFEREES_MAX] = {0};
    primary->referees = count_referees(referees);
    primary->agreeing = keep_largest_party(heard, gather(referees, now_ns, heard), vote);
    if (primary->agreeing > primary->referees / 2) {
        confirm(primary, heard, vote);
        follow_majority(referees, heard, primary->agreeing, now_ns);
    }
    explain(referees, primary);
    bool are_all_tried = true;
    FOR_EACH_REFEREE(referee, referees) {
        are_all_tried &= referee->state == REFEREE_NONE || referee->is_tried;
    }
    primary->is_settled |= are_all_tried;
}
