package klamm;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Words of a command line. */
final class Flags {
    private static final Pattern QUOTED = Pattern.compile("'([^']*)'|\"([^\"]*)\"");
    private static final Pattern WORD = Pattern.compile("(?:" + QUOTED + "|\\S)+");
    private static final Pattern PLAIN = Pattern.compile("[\\w.#=:/-]+");

    private Flags() {}

    /** One string is split at the spaces outside quotes. Several are taken as they are. */
    static List<String> of(String... flags) {
        if (flags.length != 1) {
            return List.of(flags);
        }
        return WORD.matcher(flags[0]).results().map(MatchResult::group).map(Flags::unquote).toList();
    }

    static List<String> withDefault(List<String> flags, String flag, String value) {
        List<String> all = new ArrayList<>(flags);
        if (flags.stream().noneMatch(word -> word.equals(flag) || word.startsWith(flag + "="))) {
            all.add(flag + "=" + value);
        }
        return all;
    }

    /** For a shell. */
    static String quote(String word) {
        return PLAIN.matcher(word).matches() ? word : "'" + word.replace("'", "'\\''") + "'";
    }

    private static String unquote(String word) {
        return QUOTED.matcher(word)
                .replaceAll(quoted -> Matcher.quoteReplacement(quoted.group(quoted.group(1) != null ? 1 : 2)));
    }
}
