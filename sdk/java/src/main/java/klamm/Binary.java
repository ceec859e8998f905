package klamm;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;

/** The {@code klamm} command, which the jar holds for each platform. */
final class Binary {
    private static File unpacked;

    private Binary() {}

    static synchronized String path() throws IOException {
        String own = System.getenv("KLAMM_BINARY");
        if (own != null && !own.isEmpty()) {
            return own;
        }
        if (unpacked == null) {
            unpacked = unpack();
        }
        return unpacked.getPath();
    }

    private static File unpack() throws IOException {
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        try (InputStream packed = Binary.class.getResourceAsStream(platform + "/klamm")) {
            if (packed == null) {
                throw new KlammException("this jar has no klamm for " + platform + ": set KLAMM_BINARY to one");
            }
            File folder = Files.createTempDirectory("klamm-").toFile();
            folder.deleteOnExit();
            File binary = new File(folder, "klamm");
            binary.deleteOnExit();
            Files.copy(packed, binary.toPath());
            if (!binary.setExecutable(true)) {
                throw new IOException("cannot make " + binary + " executable");
            }
            return binary;
        }
    }
}
