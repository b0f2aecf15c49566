#include "kinds/shares.h"

/* What cannot be shared evenly stays with those who have it, as far as they do. */
static void set_dues(struct share *shares, uint32_t member_count, uint32_t partition_count) {
    uint32_t takers = 0;
    uint32_t to_share = partition_count;
    for (uint32_t i = 0; i < member_count; i++) {
        shares[i].due = shares[i].wish == WISH_KEEP ? shares[i].held : 0;
        to_share -= shares[i].due;
        takers += shares[i].wish == WISH_SHARE;
    }
    if (takers == 0) {
        return;
    }
    const uint32_t least = to_share / takers;
    uint32_t spare = to_share % takers;
    for (uint32_t i = 0; i < member_count; i++) {
        if (shares[i].wish == WISH_SHARE) {
            const bool keeps_spare = shares[i].held > least && spare > 0;
            shares[i].due = least + keeps_spare;
            spare -= keeps_spare;
        }
    }
    for (uint32_t i = 0; i < member_count && spare > 0; i++) {
        if (shares[i].wish == WISH_SHARE && shares[i].due == least) {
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
