/* Any node list is either refused with a printable message or read into sound addresses. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "net/nodelist.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void assert_printable(const char *text) {
    assert(text[0] != '\0');
    for (; *text != '\0'; text++) {
        assert(*text >= ' ' && *text <= '~');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct address_list list;
    redlock_error error;
    char *text = strndup((const char *)data, size);
    if (address_list_parse(&list, text, NULL, size % 2 ? "password" : NULL, &error) == REDLOCK_OK) {
        for (uint32_t i = 0; i < list.count; i++) {
            const struct address *address = &list.addresses[i];
            assert_printable(address->label);
            const struct place *place = &address->place;
            if (address->setup == SETUP_SERVER) {
                assert(address->is_path ? strlen(place->host) < 108 : place->port != 0);
            }
            for (uint32_t j = 0; address->seeds != NULL && j < address->seeds->count; j++) {
                assert(address->seeds->at[j].port != 0 && address->seeds->at[j].host[0] != '\0');
            }
        }
        address_list_destroy(&list);
    } else {
        assert_printable(error.message);
    }
    free(text);
    return 0;
}
