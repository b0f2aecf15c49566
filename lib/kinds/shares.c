#include "kinds/shares.h"

/* What cannot be shared evenly stays with those who have it, as far as they do. */
static void set_dues(struct share *shares, uint32_t member_count, uint32_t partition_count) {
    uint32_t takers = 0;
    for (uint32_t i = 0; i < member_count; i++) {
        takers += shares[i].takes;
    }
    const uint32_t least = takers > 0 ? partition_count / takers : 0;
    uint32_t spare = takers > 0 ? partition_count % takers : 0;
    for (uint32_t i = 0; i < member_count; i++) {
        shares[i].due = shares[i].takes ? least : 0;
        if (shares[i].takes && shares[i].held > least && spare > 0) {
            shares[i].due++;
            spare--;
        }
    }
    for (uint32_t i = 0; i < member_count && spare > 0; i++) {
        if (shares[i].takes && shares[i].due == least) {
            shares[i].due++;
            spare--;
        }
    }
}

void shares_plan(struct share *shares, uint32_t member_count, const uint16_t *holders,
                 uint16_t *heirs, uint32_t partition_count) {
    for (uint32_t i = 0; i < member_count; i++) {
        shares[i].held = 0;
    }
    for (uint32_t partition = 0; partition < partition_count; partition++) {
        if (holders[partition] != NO_MEMBER) {
            shares[holders[partition]].held++;
        }
    }
    set_dues(shares, member_count, partition_count);

    /* From here on, `due` counts down. Each member keeps its lowest numbers. */
    for (uint32_t partition = 0; partition < partition_count; partition++) {
        const uint16_t holder = holders[partition];
        const bool stays = holder != NO_MEMBER && shares[holder].due > 0;
        heirs[partition] = stays ? holder : NO_MEMBER;
        if (stays) {
            shares[holder].due--;
        }
    }
    uint16_t heir = 0;
    for (uint32_t partition = 0; partition < partition_count; partition++) {
        while (heir < member_count && shares[heir].due == 0) {
            heir++;
        }
        if (heirs[partition] == NO_MEMBER && heir < member_count) {
            heirs[partition] = heir;
            shares[heir].due--;
        }
    }
}
